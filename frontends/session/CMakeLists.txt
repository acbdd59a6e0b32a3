# Unlike the rest of the library, this is in the way of every request, and so keeps the usual flags.
add_library(mini_infer_session OBJECT session.cpp)
target_link_libraries(mini_infer_session PRIVATE mini_infer_core_private)
target_include_directories(mini_infer_session PRIVATE ../include)
