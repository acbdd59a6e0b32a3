if(NOT MINI_INFER_TESTS)
  return()
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt kernels/*/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# Each file of end-to-end tests is one test to CTest. The cluster's have a command of their own.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(FILTER modules EXCLUDE REGEX "^cluster/")
foreach(module ${modules})
  add_test(NAME ${module}
    COMMAND ${Python_EXECUTABLE} -m pytest --quiet -rfEs -p no:cacheprovider tests/${module}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${module} PROPERTIES
    ENVIRONMENT MINI_INFER_PREFIX=${PROJECT_BINARY_DIR}
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()
