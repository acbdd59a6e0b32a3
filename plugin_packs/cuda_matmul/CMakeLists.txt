if(MINI_INFER_HAS_CUDA)
  add_stock_pack(cuda_matmul mini_infer_cuda_kernels mini_infer_fusion)
endif()
