if(NOT MINI_INFER_HAS_CUDA)
  return()
endif()

mini_infer_add_test(cuda_stream_tests LINK MiniInfer::core CUDA::cudart DEPENDS stock_packs)
