cmake_minimum_required(VERSION 3.25)
project(MiniInfer VERSION 0.1.0 LANGUAGES C CXX)

option(MINI_INFER_CUDA "Build the CUDA packs where nvcc and cuDNN are found" ON)
option(MINI_INFER_EXAMPLES "Build the examples" ON)
option(MINI_INFER_PYTHON "Build the Python package" ON)
option(MINI_INFER_TESTS "Build the tests and benchmarks" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(ProjectSettings)
include(Cuda)

foreach(folder abi kernels/cpu kernels/cuda host plugin_packs examples tests bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

include(Package)
