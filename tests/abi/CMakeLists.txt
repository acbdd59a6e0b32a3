# The headers are checked by compiling them, in the oldest languages that they promise.
add_library(abi_as_c11 OBJECT as_c11.c)
add_library(abi_as_cxx17 OBJECT as_cxx17.cpp)
set_target_properties(abi_as_c11 PROPERTIES C_EXTENSIONS OFF)
set_target_properties(abi_as_cxx17 PROPERTIES CXX_STANDARD 17)

foreach(target abi_as_c11 abi_as_cxx17)
  target_link_libraries(${target} PRIVATE MiniInfer::abi)
  target_compile_options(${target} PRIVATE -O0 -pedantic-errors -Wshadow)
endforeach()
