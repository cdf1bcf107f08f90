/* Atomic counters, by which threads that hold no lock share out the tasks of a pass. */
#ifndef FASTMIX_TEAM_H
#define FASTMIX_TEAM_H

#define fm_peek(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define fm_add(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_ACQ_REL)
#define fm_claim(counter, seen) __sync_bool_compare_and_swap(counter, seen, (seen) + 1)

#ifdef _WIN32
#include <windows.h>
#define fm_yield() SwitchToThread()
#else
#include <sched.h>
#define fm_yield() sched_yield()
#endif

#endif
