if(NOT MINI_INFER_EXAMPLES)
  return()
endif()

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(example_${name} ${program})
  target_link_libraries(example_${name} PRIVATE MiniInfer::host)
  target_compile_options(example_${name} PRIVATE -Og)  # The work is done in the library.
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()

add_subdirectory(packs)
