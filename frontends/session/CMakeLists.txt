# Unlike the rest of the library, this is in the way of every request, and so keeps the usual flags.
mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_session OBJECT ${sources})
mini_infer_compile_by_folder(mini_infer_session ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(session.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(mini_infer_session PRIVATE mini_infer_core_private)
target_include_directories(mini_infer_session PRIVATE ../include)
