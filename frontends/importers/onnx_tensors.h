// Every way in which ONNX stores a tensor's elements.
#pragma once

#include <map>
#include <string>

#include "frontends/importers/files.h"
#include "mini_infer/graph/graph.h"
#include "mini_infer/importers/tensor_file.h"

namespace mini_infer {
namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

// The file that tensors were parsed from, and where their external data may lie.
struct OnnxSource {
  InputFile file;
  std::string data_folder;  // Empty if there is none.

  // Where the file really lies. The model and its data may both be links into one folder.
  std::string real_folder;

  static OnnxSource open(const std::string& path);
};

// Reads tensors that went through without_raw_data.
class OnnxTensors {
 public:
  explicit OnnxTensors(OnnxSource source) : source_(std::move(source)) {}

  // Checks that the elements are all there, but reads none that lie in a file.
  Constant constant(const onnx::TensorProto& proto);
  Constant constant(const onnx::SparseTensorProto& proto);

 private:
  Constant external(const onnx::TensorProto& proto, size_t bytes);
  const InputFile& data_file(const std::string& location);

  OnnxSource source_;
  std::map<std::string, InputFile> data_files_;
};

// Fails as not implemented for strings and other types that a Tensor cannot hold.
DataType data_type_of(int32_t onnx_code);

NamedTensor read_onnx_tensor(const std::string& path);

}  // namespace mini_infer
