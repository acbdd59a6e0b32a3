// Pack and Unpack.
#include "plugin_packs/common/onnx/packing.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void require_word_type(DataType dtype) {
  require(dtype == DataType::kUInt8 || dtype == DataType::kUInt32, "words must be uint8 or uint32");
}

void infer_pack(ShapeContext& node, const PackingParam& param) {
  const DataType word = type_from_code(param.output_type);
  require_word_type(word);
  require(node.input(0).dtype() == DataType::kUInt8, "the input must be uint8");

  Shape shape = node.input(0).shape();
  Dim& length = shape[normalize_axis(param.axis, node.input(0).rank())];
  length = param.code().words_for(length, word);
  node.set_output(0, word, shape);
}

void infer_unpack(ShapeContext& node, const PackingParam& param) {
  const Value x = node.input(0);
  require_word_type(x.dtype());
  const int axis = normalize_axis(param.axis, x.rank());

  Shape shape = x.shape();
  shape[axis] = size_from(node, 1);
  if (known_integer(node, 1)) {
    node.require(x.dim(axis) == param.code().words_for(shape[axis], x.dtype()),
                 "the input must have just the words that count needs");
  }
  node.set_output(0, DataType::kUInt8, shape);
}

REGISTER_SCHEMA("", "Pack", infer_pack).versions(29);
REGISTER_SCHEMA("", "Unpack", infer_unpack).versions(29).inputs(2);

}  // namespace
}  // namespace mini_infer::onnx_ops
