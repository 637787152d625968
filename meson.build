project(
  'transfer-metric-learning',
  'c', 'cython',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

# Whole folders are installed, so that a new module cannot be left out of the wheel.
install_subdir(
  'src/tml',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels', '__pycache__'],
)
subdir('src/tml/_kernels')
