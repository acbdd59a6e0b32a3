# Not a pack: general fusion, for the packs that compile kernels while a plan is built.
if(NOT MINI_INFER_HAS_CUDA)
  return()
endif()

mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_expression STATIC ${sources})
target_link_libraries(mini_infer_expression PUBLIC mini_infer_fusion)
set_target_properties(mini_infer_expression PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ON)
target_compile_options(mini_infer_expression PRIVATE $<$<CONFIG:Release>:-O1>)
