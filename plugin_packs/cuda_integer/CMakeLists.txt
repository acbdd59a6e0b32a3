add_cuda_pack(cuda_integer)
