if(NOT MINI_INFER_TESTS)
  return()
endif()

# A file or a folder of end-to-end tests, as one test to CTest.
function(add_python_test name module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OPTIONS;ENVIRONMENT")
  add_test(NAME ${name}
    COMMAND ${Python_EXECUTABLE} -m pytest --quiet -rfEs -p no:cacheprovider ${arg_OPTIONS}
      tests/${module}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "MINI_INFER_PREFIX=${PROJECT_BINARY_DIR};${SANITIZED_PYTHON};${arg_ENVIRONMENT}"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt kernels/*/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# Starting Python takes longer than many a file's tests do, so these folders each share a process.
# The tests of the others change their process, or measure it.
set(whole_folders classic_ml clients cpu_packs cuda_packs detection_ops generation host layout
  microsoft_ops operators rewrites tasks)
foreach(folder ${whole_folders})
  add_python_test(${folder} ${folder})
endforeach()

# The longest starts first, so that no core waits for it at the end.
set_tests_properties(operators PROPERTIES COST 200)

# The tests of the cluster and of the wheels have commands of their own.
list(JOIN whole_folders "|" pattern)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(FILTER modules EXCLUDE REGEX "^(cluster|wheel|${pattern})/")
foreach(module ${modules})
  add_python_test(${module} ${module})
endforeach()
