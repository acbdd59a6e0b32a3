mini_infer_add_pack(tuned_size tuned_size.cpp)
target_compile_options(tuned_size PRIVATE -O0)
set_target_properties(tuned_size PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
