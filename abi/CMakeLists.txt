add_library(mini_infer_abi INTERFACE)
add_library(MiniInfer::abi ALIAS mini_infer_abi)
set_target_properties(mini_infer_abi PROPERTIES EXPORT_NAME abi)
target_include_directories(mini_infer_abi INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)

include(cmake/MiniInferPack.cmake)

install(TARGETS mini_infer_abi EXPORT MiniInferTargets)
install(DIRECTORY include/ DESTINATION include)

# What `mini-infer new-pack` copies. The build folder serves as a prefix too.
install(DIRECTORY new_pack DESTINATION share/mini_infer)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/mini_infer)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/new_pack ${PROJECT_BINARY_DIR}/share/mini_infer/new_pack
  SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
