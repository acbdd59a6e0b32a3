add_library(mini_infer_abi INTERFACE)
add_library(MiniInfer::abi ALIAS mini_infer_abi)
set_target_properties(mini_infer_abi PROPERTIES EXPORT_NAME abi)
target_include_directories(mini_infer_abi INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)

include(cmake/MiniInferPack.cmake)

install(TARGETS mini_infer_abi EXPORT MiniInferTargets)
install(DIRECTORY include/ DESTINATION include)
