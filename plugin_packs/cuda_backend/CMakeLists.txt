if(MINI_INFER_HAS_CUDA)
  add_stock_pack(cuda_backend mini_infer_cuda_kernels CUDA::cublas ${CMAKE_DL_LIBS})
endif()
