cmake_minimum_required(VERSION 3.25)
project(custom_stateful LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
option(WITH_CUDA "Also build the CUDA pack" OFF)

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(custom_stateful cpu.cpp)

if(WITH_CUDA)
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  mini_infer_add_pack(custom_stateful_cuda cuda.cu)
endif()
