# Not a pack: what the CPU packs share.
mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_cpu_common STATIC ${sources})
target_link_libraries(mini_infer_cpu_common PUBLIC MiniInfer::abi mini_infer_cpu_basic_kernels)
set_target_properties(mini_infer_cpu_common PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ON)
