project('outside', 'c', 'cython')

py = import('python').find_installation(pure: false)
py.extension_module('outside', 'outside.pyx', install: true)
