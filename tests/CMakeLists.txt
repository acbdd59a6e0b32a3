if(NOT MINI_INFER_TESTS)
  return()
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt kernels/*/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
