if(MINI_INFER_HAS_CUDA)
  add_stock_pack(cuda_backend CUDA::cudart CUDA::cublas CUDA::cublasLt CUDA::cudnn ${CMAKE_DL_LIBS})
endif()
