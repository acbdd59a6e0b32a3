// Tensors in NumPy's .npy files and in ONNX's .pb files.
#pragma once

#include <string>

#include "mini_infer/core/tensor.h"

namespace mini_infer {

struct NamedTensor {
  std::string name;  // Only a .pb file may hold one.
  Tensor tensor;
};

// Whether the path ends in .npy or .pb, in either case.
MINI_INFER_API bool is_tensor_file(const std::string& path);

MINI_INFER_API Result<NamedTensor> read_tensor(const std::string& path);

// Makes missing folders. An existing file is replaced only by a complete one.
MINI_INFER_API Status write_npy(const std::string& path, const Tensor& tensor);

}  // namespace mini_infer
