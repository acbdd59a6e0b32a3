cmake_minimum_required(VERSION 3.25)
project(toy_device LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(MiniInfer REQUIRED)
find_package(Threads REQUIRED)

mini_infer_add_pack(toy_device device.cpp operators.cpp)
target_link_libraries(toy_device PRIVATE Threads::Threads)
