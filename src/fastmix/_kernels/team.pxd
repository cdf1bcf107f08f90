cdef extern from "team.h" nogil:
    Py_ssize_t peek "fm_peek"(Py_ssize_t* counter)
    void add "fm_add"(Py_ssize_t* counter, Py_ssize_t amount)
    bint claim "fm_claim"(Py_ssize_t* counter, Py_ssize_t seen)
    void give_way "fm_yield"()
