cmake_minimum_required(VERSION 3.25)
project(custom_gated_tanh LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
option(WITH_CUDA "Also build the CUDA pack" OFF)

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(custom_gated_tanh cpu.cpp example.cpp rewrite.cpp)

# Lets the compiler vectorise the loop, comparisons and all.
set_source_files_properties(cpu.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

if(WITH_CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  mini_infer_add_pack(custom_gated_tanh_cuda cuda.cu)
endif()
