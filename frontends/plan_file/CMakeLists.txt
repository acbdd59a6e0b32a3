find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_custom_command(
  OUTPUT plan_file.pb.cc plan_file.pb.h
  COMMAND protobuf::protoc --cpp_out=. -I${CMAKE_CURRENT_SOURCE_DIR} plan_file.proto
  DEPENDS plan_file.proto)

mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_plan_file OBJECT ${sources} plan_file.pb.cc)
set_target_properties(mini_infer_plan_file PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(mini_infer_plan_file PRIVATE mini_infer_core_private protobuf::libprotobuf-lite)
target_include_directories(mini_infer_plan_file PRIVATE ../include)
target_include_directories(mini_infer_plan_file SYSTEM PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR} ${XXHASH_INCLUDE_DIR})
target_compile_definitions(mini_infer_plan_file PRIVATE MINI_INFER_VERSION="${PROJECT_VERSION}")

# A plan's time goes to its checksums, which are in C.
target_compile_options(mini_infer_plan_file PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
