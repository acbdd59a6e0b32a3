# The headers are checked by compiling them, in the oldest languages that they promise.
add_library(abi_as_c11 OBJECT as_c11.c)
add_library(abi_as_cxx17 OBJECT as_cxx17.cpp)
set_target_properties(abi_as_c11 PROPERTIES C_EXTENSIONS OFF)
set_target_properties(abi_as_cxx17 PROPERTIES CXX_STANDARD 17)

foreach(target abi_as_c11 abi_as_cxx17)
  target_link_libraries(${target} PRIVATE MiniInfer::abi)
  target_compile_options(${target} PRIVATE -O0 -pedantic-errors -Wshadow
    -Wmissing-field-initializers -Wsign-compare)
endforeach()

# What a later version might look like: each struct that may grow has done so.
set(later ${CMAKE_CURRENT_BINARY_DIR}/later/include)
file(GLOB_RECURSE headers RELATIVE ${PROJECT_SOURCE_DIR}/abi/include ${PROJECT_SOURCE_DIR}/abi/include/*.h)
foreach(header ${headers})
  set(path ${PROJECT_SOURCE_DIR}/abi/include/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(REGEX REPLACE "({\n  uint32_t struct_size;[^}]*)}" "\\1  uint32_t later[6];\n}" text "${text}")
  string(REGEX REPLACE "MI_ABI_MINOR = [0-9]+" "MI_ABI_MINOR = 99" text "${text}")
  file(CONFIGURE OUTPUT ${later}/${header} CONTENT "@text@" @ONLY)
endforeach()

# Builds the example packs against other headers, and runs their tests on this host.
function(test_examples_against version headers exclusion)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/${version})
  get_target_property(packs example_packs MANUALLY_ADDED_DEPENDENCIES)
  list(FILTER packs EXCLUDE REGEX ${exclusion})

  foreach(pack ${packs})
    get_target_property(folder ${pack} SOURCE_DIR)
    get_target_property(sources ${pack} SOURCES)
    if(NOT EXISTS ${headers}/mini_infer/sdk/example.h)
      list(REMOVE_ITEM sources example.cpp)
    endif()
    list(TRANSFORM sources PREPEND ${folder}/)
    get_filename_component(example ${folder} NAME)

    mini_infer_add_pack(${pack}_${version} ${sources})
    target_include_directories(${pack}_${version} BEFORE PRIVATE ${headers})
    target_compile_options(${pack}_${version} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
    set_target_properties(${pack}_${version} PROPERTIES
      CXX_STANDARD 17
      EXPORT_COMPILE_COMMANDS OFF
      OUTPUT_NAME ${pack}
      LIBRARY_OUTPUT_DIRECTORY ${root}/${example})
  endforeach()

  set(modules examples quantized replacing_conv stateful toy_device)
  list(FILTER modules EXCLUDE REGEX ${exclusion})
  foreach(module ${modules})
    add_python_test(abi/${version}/${module} packs/test_${module}.py
      OPTIONS -k "not ${exclusion}"
      ENVIRONMENT MINI_INFER_EXAMPLE_PACKS=${root})
  endforeach()
endfunction()

# The exclusion names the examples and tests to leave out, such as those that need a later version.
test_examples_against(v1 ${CMAKE_CURRENT_SOURCE_DIR}/v1/include stateful)
test_examples_against(v1.1 ${CMAKE_CURRENT_SOURCE_DIR}/v1.1/include cuda)
test_examples_against(later ${later} cuda)

# This example was compiled for release 1.1, with the wheels' toolchain, and is never compiled again.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_python_test(abi/v1.1/compiled packs/test_stateful.py
    OPTIONS -m "not gpu"
    ENVIRONMENT MINI_INFER_EXAMPLE_PACKS=${CMAKE_CURRENT_SOURCE_DIR}/v1.1/packs)
endif()

# The other direction: a later host's core runs the host's tests on today's packs.
find_package(fmt REQUIRED)
get_target_property(core_sources mini_infer_core SOURCES)
mini_infer_glob(test_sources ${PROJECT_SOURCE_DIR}/tests/host)
add_executable(later_host_tests ${core_sources} ${test_sources})
target_include_directories(later_host_tests BEFORE PRIVATE
  ${later} $<TARGET_PROPERTY:mini_infer_core,INCLUDE_DIRECTORIES>)
target_compile_definitions(later_host_tests PRIVATE
  $<TARGET_PROPERTY:mini_infer_core,COMPILE_DEFINITIONS>
  $<TARGET_PROPERTY:host_tests,COMPILE_DEFINITIONS>)
target_compile_options(later_host_tests PRIVATE -O0)
target_link_libraries(later_host_tests PRIVATE fmt::fmt GTest::gmock_main)
foreach(source ${core_sources} ${test_sources})
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(group ${folder} NAME)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(later_host_tests PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
  UNITY_BUILD ON
  UNITY_BUILD_MODE GROUP)
add_test(NAME abi/later/host COMMAND later_host_tests --gtest_filter=*Context*)
