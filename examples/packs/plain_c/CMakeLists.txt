cmake_minimum_required(VERSION 3.25)
project(custom_hard_shrink LANGUAGES C)
set(CMAKE_C_STANDARD 11)

find_package(MiniInfer REQUIRED)
mini_infer_add_pack(custom_hard_shrink hard_shrink.c)
