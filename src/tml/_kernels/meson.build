kernels = [
  'bregman',
  'coupling',
  'coverage',
  'descent',
  'denoise',
  'eigen',
  'graph',
  'groups',
  'rules',
  'laplacian',
  'hinge',
  'rank_one',
  'stream',
  'pair_list',
  'pair_objective',
  'likelihood',
  'regression',
  'spreading',
  'neighbors',
  'sparse_neighbors',
  'softmax',
  'sphere',
  'tables',
  'tile_product',
]

cc = meson.get_compiler('c')
checked = get_option('checked') ? 'True' : 'False'
cython_args = [
  '-Xlanguage_level=3',
  '-Xboundscheck=' + checked,
  '-Xinitializedcheck=' + checked,
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xautotestdict=False',
  '-Xfreethreading_compatible=True',
  '-I' + meson.current_source_dir(),
]
# Under c_std=c11, GCC fuses no multiply-add unless it is told to.
c_args = cc.get_supported_arguments('-fopenmp-simd', '-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math')
if get_option('plain_loops')
  c_args += '-DTML_PLAIN_LOOPS'
endif

# scipy 1.18 names its BLAS integer; before that it is a C int.
has_blas_int = meson.get_compiler('cython').compiles(
  'from scipy.linalg.cython_blas cimport blas_int',
  name: 'scipy declares blas_int',
)
configure_file(
  input: 'blas_int.pxi.in',
  output: 'blas_int.pxi',
  configuration: {
    'DECLARATION': has_blas_int ? 'from scipy.linalg.cython_blas cimport blas_int' : 'ctypedef int blas_int',
  },
)
cython_args += '-I' + meson.current_build_dir()

# One copy of Cython's memoryview code for all kernels halves the time of a build.
shared_source = custom_target(
  output: '_cyutility.c',
  command: [meson.get_compiler('cython').cmd_array(), '-3', '-Xfreethreading_compatible=True', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_cyutility', shared_source, install: true, subdir: 'tml/_kernels')
cython_args += '--shared=tml._kernels._cyutility'

py.install_sources('__init__.py', subdir: 'tml/_kernels')
foreach kernel : kernels
  py.extension_module(
    kernel,
    kernel + '.pyx',
    cython_args: cython_args,
    c_args: c_args,
    dependencies: cc.find_library('m', required: false),
    install: true,
    subdir: 'tml/_kernels',
  )
  py.install_sources(kernel + '.pyi', subdir: 'tml/_kernels')
endforeach
