cmake_minimum_required(VERSION 3.25)
project(custom_keep_above LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(custom_keep_above keep_above.cpp)
