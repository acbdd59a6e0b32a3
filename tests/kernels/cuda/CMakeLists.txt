if(NOT MINI_INFER_HAS_CUDA)
  return()
endif()

mini_infer_add_test(cuda_kernel_tests LINK mini_infer_cuda_kernels)
