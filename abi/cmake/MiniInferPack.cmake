# mini_infer_add_pack(NAME SOURCE...) builds NAME.so, which exports the entry point and no more.
function(mini_infer_add_pack name)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pack.map)

  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE MiniInfer::abi)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined
    LINKER:--build-id)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    LINK_DEPENDS ${exports}
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
endfunction()
