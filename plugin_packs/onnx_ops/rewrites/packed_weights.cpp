// A product with dequantised weights of a few bits becomes a PackedLinear, which keeps them small.
#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/onnx/packed_linear.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::onnx_ops {
namespace {

// A DequantizeLinear that makes a matrix, which is [depth, columns] unless it is transposed.
class DequantizedMatrix {
 public:
  DequantizedMatrix(Node dequantize, bool is_transposed)
      : node_(dequantize),
        param_(dequantize.param<QuantizeParam>()),
        stored_(dequantize.input(QuantizeParam::kData).constant()),
        depth_axis_(is_transposed ? 1 : 0) {}

  // Bytes with a scale for each column are left to the integer layers.
  bool fits() const {
    const bool is_byte = TypeList<int8_t, uint8_t>::contains(stored_.dtype());
    if (stored_.size() == 0 || !(is_small_integer(stored_.dtype()) || is_byte)) {
      return false;
    }
    if (param_.block_size == 0) {
      const bool has_one_scale = product(node_.input(QuantizeParam::kScale).shape()).is(1);
      return !is_byte && (has_one_scale || normalize_axis(param_.axis, 2) != depth_axis_);
    }
    return normalize_axis(param_.axis, 2) == depth_axis_ &&
           (param_.block_size % PackedLinearParam::kDepthStep == 0 || blocks() == 1);
  }

  Value multiply(Builder& build, Value x) const {
    constexpr int64_t kStep = PackedLinearParam::kDepthStep;
    PackedLinearParam layer;
    layer.columns = columns();
    layer.bits = bits();
    layer.block_size = blocks() > 1 ? param_.block_size : ceil_divide(depth(), kStep) * kStep;

    PackedWeights weights{codes(build), by_column(build, QuantizeParam::kScale, 0), {}};
    if (node_.input(QuantizeParam::kZeroPoint) || sign_bit() == 0) {
      weights.zero_points = by_column(build, QuantizeParam::kZeroPoint, sign_bit());
    }
    return add_packed_linear(build, x, weights, layer);
  }

 private:
  int64_t depth() const { return stored_.dim(depth_axis_); }
  int64_t columns() const { return stored_.dim(1 - depth_axis_); }
  int64_t bits() const { return static_cast<int64_t>(type_storage(stored_.dtype()).bits); }

  int64_t blocks() const {
    return param_.block_size > 0 ? ceil_divide(depth(), param_.block_size) : 1;
  }

  // Flipping it makes a signed code unsigned, and larger by as much.
  unsigned sign_bit() const {
    using enum DataType;
    const DataType dtype = stored_.dtype();
    return dtype == kInt2 || dtype == kInt4 || dtype == kInt8 ? 1U << (bits() - 1) : 0;
  }

  int64_t place(int64_t column, int64_t along_depth, int64_t length) const {
    return depth_axis_ == 0 ? along_depth * columns() + column : column * length + along_depth;
  }

  Value codes(Builder& build) const {
    const int64_t column_bytes = ceil_divide(depth() * bits(), int64_t{8});
    const unsigned flip = sign_bit();
    const int64_t length = depth();
    const DataType dtype = stored_.dtype();

    return build.patch().add_constant<uint8_t>({columns(), column_bytes}, [&](uint8_t* bytes) {
      std::fill_n(bytes, columns() * column_bytes, 0);
      const int64_t step = place(0, 1, length);
      for (int64_t column = 0; column < columns(); ++column, bytes += column_bytes) {
        for (int64_t k = 0, from = place(column, 0, length); k < length; ++k, from += step) {
          write_code(dtype, bytes, k, read_code(dtype, stored_.raw(), from) ^ flip);
        }
      }
    });
  }

  // The scales or the zero points, as [columns, blocks].
  Value by_column(Builder& build, int input, unsigned addend) const {
    const Value given = node_.input(input);
    const auto numbers = given ? given.constant().to_vector<float>() : std::vector<float>(1);
    return build.patch().add_constant<float>({columns(), blocks()}, [&](float* result) {
      for (int64_t column = 0; column < columns(); ++column) {
        for (int64_t block = 0; block < blocks(); ++block) {
          const int64_t from = numbers.size() == 1 ? 0 : place(column, block, blocks());
          *result++ = numbers[from] + static_cast<float>(addend);
        }
      }
    });
  }

  Node node_;
  QuantizeParam param_;
  Tensor stored_;
  int depth_axis_;
};

bool makes_constant_matrix(Node dequantize) {
  for (int input = 0; input < dequantize.input_count(); ++input) {
    if (dequantize.input(input) && !dequantize.input(input).is_constant()) {
      return false;
    }
  }
  return dequantize.output().rank() == 2;
}

void keep_weights_packed(Node product, Patch& patch) {
  const GemmParam gemm = product.is("Gemm") ? product.param<GemmParam>() : GemmParam();
  const Node dequantize = product.input(1).producer();
  if (!dequantize.is("DequantizeLinear") || !makes_constant_matrix(dequantize) ||
      gemm.transpose_a) {
    return;
  }

  const DequantizedMatrix matrix(dequantize, gemm.transpose_b);
  if (matrix.fits()) {
    Builder build(patch);
    Shape shape = product.input(0).shape();
    shape.back() = dequantize.output().dim(gemm.transpose_b ? 1 : 0);

    const Value y = matrix.multiply(build, build.reshape(product.input(0), shape));
    const Value addend = product.input(2) && gemm.beta != 0 ? product.input(2) : Value();
    build.replace(product.output(), build.add(build.scale(y, gemm.alpha),
                                              addend ? build.scale(addend, gemm.beta) : addend));
  }
}

REGISTER_REWRITE(keep_weights_packed, "", "MatMul").phase(MI_PHASE_SIMPLIFY).accepts(small_types());
REGISTER_REWRITE(keep_weights_packed, "", "Gemm").phase(MI_PHASE_SIMPLIFY).accepts(small_types());

}  // namespace
}  // namespace mini_infer::onnx_ops
