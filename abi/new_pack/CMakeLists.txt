cmake_minimum_required(VERSION 3.25)
project(my_pack LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(my_pack cpu.cpp)

enable_testing()
add_test(NAME cpu
  COMMAND MiniInfer::cli check $<TARGET_FILE:my_pack> --case ${PROJECT_SOURCE_DIR}/case)

# A device's plugins are a pack of their own, so that other runs never load its libraries.
if(EXISTS ${PROJECT_SOURCE_DIR}/cuda.cu)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "The GPUs to compile for; later ones run it too")
  enable_language(CUDA)
  mini_infer_add_pack(my_pack_cuda cuda.cu)

  add_test(NAME cuda
    COMMAND MiniInfer::cli check $<TARGET_FILE:my_pack_cuda> --case ${PROJECT_SOURCE_DIR}/case)
  set_tests_properties(cuda PROPERTIES SKIP_REGULAR_EXPRESSION "cannot use the device")
endif()
