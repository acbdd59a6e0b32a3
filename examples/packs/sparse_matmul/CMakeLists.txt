cmake_minimum_required(VERSION 3.25)
project(custom_sparse_matmul LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(custom_sparse_matmul sparse_matmul.cpp)
