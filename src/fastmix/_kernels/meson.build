# Each kernel is translated to C once, and that C is compiled for every instruction level.
kernels = import('fs').read('kernels.txt').split()

levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'v3': ['-march=x86-64-v3'],
    'v4': ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif

numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()

# Never -ffast-math: it removes NaN checks and can switch on flush-to-zero for the process.
c_args = [
  '-fno-trapping-math', '-fno-math-errno', '-ffp-contract=fast', '-fno-strict-aliasing',
  '-isystem', numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION',
  # Register tiles are unrolled by inlining a function with a constant width.
  '-DCYTHON_INLINE=inline __attribute__((always_inline))',
]

cython = meson.get_compiler('cython').cmd_array()
checks = get_option('boundscheck').to_string('True', 'False')
directives = ','.join(
  'boundscheck=' + checks, 'initializedcheck=' + checks, 'wraparound=False', 'cdivision=True',
  'auto_pickle=False', 'binding=False',
)
translate = [
  cython, '-3', '--depfile', '-X', directives, '--shared=fastmix._kernels._cyutility',
  '@INPUT@', '-o', '@OUTPUT@',
]

package = 'fastmix/_kernels'
py.install_sources('__init__.py', 'kernels.txt', 'cpu.pyi', subdir: package)

# Cython's memoryview support, once for all kernels.
utility = custom_target(output: '_cyutility.c', command: [cython, '--generate-shared=@OUTPUT@'])
py.extension_module('_cyutility', utility, install: true, subdir: package)

cpu = custom_target(input: 'cpu.pyx', output: 'cpu.c', command: translate)
py.extension_module('cpu', cpu, install: true, subdir: package)

# The steps for compiled callers. They reach the kernels of whichever level has been loaded.
steps = custom_target(
  input: '../cython_steps.pyx', output: 'cython_steps.c', depfile: 'cython_steps.c.dep',
  command: translate,
)
py.extension_module('cython_steps', steps, c_args: c_args, install: true, subdir: 'fastmix')

sources = {}
foreach name : kernels
  if import('fs').exists(name + '.pyi')
    py.install_sources(name + '.pyi', subdir: package)
  endif
  sources += {
    name: custom_target(
      input: name + '.pyx', output: name + '.c', depfile: name + '.c.dep', command: translate,
    ),
  }
endforeach

# Meson builds a target in its own directory, so each level has a directory.
foreach level, level_args : levels
  subdir(level)
endforeach
