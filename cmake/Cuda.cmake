# Finds the CUDA toolchain and sets MINI_INFER_HAS_CUDA.
