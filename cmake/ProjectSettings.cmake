set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Hot loops are vectorised by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-sign-compare>")

# On Arm, GCC would fuse any a * b + c. One rounding less can move a Resize's pixel or a threshold's
# verdict away from x86's. The kernels ask for the fused instruction where they want it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off>)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>)  # Notes on what GCC 10 changed.
endif()

# The build tree is laid out like an installed one, so the host finds its packs in the same way.
set(MINI_INFER_PACK_SUBDIR lib/mini_infer/packs)
set(MINI_INFER_PACK_DIR ${PROJECT_BINARY_DIR}/${MINI_INFER_PACK_SUBDIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

# Some makers publish their sources only in wheels. The package is found, but not imported.
function(mini_infer_find_wheel result package)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "from importlib.util import find_spec; print(find_spec('${package}').origin)"
    OUTPUT_VARIABLE origin RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks ${package}: run `scripts/setup build test`")
  endif()
  get_filename_component(folder "${origin}" DIRECTORY)
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

if(MINI_INFER_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# The sources under the given folders, so that a new file needs no entry in any list.
function(mini_infer_glob result)
  set(patterns)
  foreach(folder ${ARGN})
    list(APPEND patterns ${folder}/*.c ${folder}/*.cpp ${folder}/*.cu)
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Compiles each folder's C++ as one unit: most of a small file's time goes to the standard library.
function(mini_infer_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder ${ARGN})
    file(GLOB sources ${folder}/*.cpp)
    get_filename_component(group ${folder} NAME)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Gives a shared library the version script of that name in the calling folder.
function(mini_infer_export_symbols target name)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  target_link_options(${target} PRIVATE LINKER:--no-undefined LINKER:--version-script=${script})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

# A GoogleTest program made of the sources in the calling folder.
function(mini_infer_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINK;DEPENDS")
  mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${arg_LINK} GTest::gmock_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST)
endfunction()
