project(
  'fastmix', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/fastmix',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'],
  exclude_files: ['cython_steps.pyx'],
)
subdir('src/fastmix/_kernels')
