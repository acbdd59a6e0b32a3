cmake_minimum_required(VERSION 3.25)

# Zig's compiler builds a wheel for an old glibc, and links the C++ library in. nvcc cannot use it.
set(WHEEL_GLIBC 2.17 CACHE STRING "The oldest glibc for a wheel, or OFF for the system's compiler")
if(SKBUILD AND WHEEL_GLIBC AND NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cuda.cu)
  cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
  set(CMAKE_CXX_COMPILER
    ${Python_EXECUTABLE} -m ziglang c++ --target=${processor}-linux-gnu.${WHEEL_GLIBC})

  # Zig leaves out the code that unloading needs, and Mini-Infer 1.0 does not notice that.
  add_link_options(LINKER:-z,nodelete)
endif()

project(my_pack LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(my_pack cpu.cpp)
install(TARGETS my_pack DESTINATION .)

enable_testing()
add_test(NAME cpu
  COMMAND MiniInfer::cli check $<TARGET_FILE:my_pack> --case ${PROJECT_SOURCE_DIR}/case)

# A device's plugins are a pack of their own, so that other runs never load its libraries.
function(add_gpu_pack kind source)
  mini_infer_add_pack(my_pack_${kind} ${source})
  install(TARGETS my_pack_${kind} DESTINATION .)

  add_test(NAME ${kind}
    COMMAND MiniInfer::cli check $<TARGET_FILE:my_pack_${kind}> --case ${PROJECT_SOURCE_DIR}/case)
  set_tests_properties(${kind} PROPERTIES SKIP_REGULAR_EXPRESSION "cannot use the device")
endfunction()

if(EXISTS ${PROJECT_SOURCE_DIR}/cuda.cu)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "The GPUs to compile for; later ones run it too")
  enable_language(CUDA)
  add_gpu_pack(cuda cuda.cu)
endif()

if(EXISTS ${PROJECT_SOURCE_DIR}/triton.cpp)
  add_gpu_pack(triton triton.cpp)
  mini_infer_add_triton_kernels(my_pack_triton kernels.py)
endif()
