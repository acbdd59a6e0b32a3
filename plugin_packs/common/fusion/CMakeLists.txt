# Not a pack: the fused operators and their rewrites, which each device's packs link.
mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_fusion STATIC ${sources})
target_link_libraries(mini_infer_fusion PUBLIC MiniInfer::abi)
target_include_directories(mini_infer_fusion PUBLIC ${PROJECT_SOURCE_DIR})
set_target_properties(mini_infer_fusion PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0)

# It runs once, while a plan is built, so a short build matters more than fast code.
target_compile_options(mini_infer_fusion PRIVATE $<$<CONFIG:Release>:-O1>)
