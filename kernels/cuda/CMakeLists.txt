if(NOT MINI_INFER_HAS_CUDA)
  return()
endif()

mini_infer_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(mini_infer_cuda_kernels STATIC ${sources})
target_include_directories(mini_infer_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(mini_infer_cuda_kernels PUBLIC CUDA::cudart CUDA::cublasLt CUDA::cudnn
  ${CMAKE_DL_LIBS})

# A pack depends only on the libraries that its kernels call. cuDNN is loaded late, and is named
# above for its headers and its folder.
target_link_options(mini_infer_cuda_kernels INTERFACE LINKER:--as-needed)

# It is never unloaded: CUDA would unload its kernels under a neighbour's capture, and the back end
# would lose the handles that it keeps for later plans.
target_link_options(mini_infer_cuda_kernels INTERFACE LINKER:-z,nodelete)
set_target_properties(mini_infer_cuda_kernels PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  CUDA_VISIBILITY_PRESET hidden)
