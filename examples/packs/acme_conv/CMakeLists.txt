cmake_minimum_required(VERSION 3.25)
project(acme_conv LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(acme_conv conv.cpp kernel.cpp layout.cpp)
