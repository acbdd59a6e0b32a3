if(MINI_INFER_HAS_CUDA)
  add_pack_with_cuda(cuda_backend CUDA::cublas ${CMAKE_DL_LIBS})
endif()
