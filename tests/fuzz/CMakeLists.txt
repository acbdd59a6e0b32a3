find_package(Protobuf REQUIRED)

# Without Clang these targets are only declared, which lets the linter read their sources.
add_library(fuzz_support OBJECT EXCLUDE_FROM_ALL harness.cpp wire_mutator.cpp)
target_link_libraries(fuzz_support PUBLIC MiniInfer::host protobuf::libprotobuf)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR})
if(MINI_INFER_FUZZ)
  target_compile_options(fuzz_support PRIVATE -fno-sanitize=fuzzer-no-link)
endif()

add_custom_target(fuzzers)
foreach(name config image labels model model_folder plan_file tensor_file)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  # libFuzzer brings libstdc++, which would otherwise load before the sanitizer's runtime.
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -nostdlib++)
  target_link_libraries(fuzz_${name} PRIVATE stdc++)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
