if(NOT MINI_INFER_HAS_CUDA)
  return()
endif()

# The streaming kernels as a build for sm_90, sm_100 or sm_120 has them: without sm_90a's features.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
mini_infer_add_test(cuda_portable_tests LINK mini_infer_cuda_kernels)
target_sources(cuda_portable_tests PRIVATE
  ${PROJECT_SOURCE_DIR}/kernels/cuda/integer/streaming.cu
  ${PROJECT_SOURCE_DIR}/kernels/cuda/products/streaming_gemm.cu)
target_compile_options(cuda_portable_tests PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_90,code=[sm_90,compute_90]>)
