find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_command OBJECT ${sources})
target_include_directories(mini_infer_command PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(mini_infer_command PRIVATE MINI_INFER_VERSION="${PROJECT_VERSION}")
target_link_libraries(mini_infer_command PRIVATE
  MiniInfer::host CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)

# The Python package links the same objects as a library, for packs that are written in Python.
add_executable(mini-infer)
target_link_libraries(mini-infer PRIVATE mini_infer_command)
set_target_properties(mini-infer PROPERTIES EXPORT_NAME cli INSTALL_RPATH $ORIGIN/../lib)

# The work is done in the library and the packs, so here the build's time counts for more. The two
# files that include large template libraries are not optimised at all.
target_compile_options(mini_infer_command PRIVATE -Og)
mini_infer_compile_by_folder(mini_infer_command ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(main.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS mini-infer EXPORT MiniInferTargets RUNTIME DESTINATION bin)
