// Matrix products and convolutions in the forms and types that no kernel takes. Those whose
// results are the sums themselves are exact.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::onnx_ops {
namespace {

void decompose_integer_matmul(Node node, Builder& build) {
  const DataType dtype = node.output().dtype();
  if (!is_float(dtype) && dtype != DataType::kInt32 && dtype != DataType::kInt64) {
    build.replace(node.output(), build.matmul(node.input(0), node.input(1)));
  }
}

void decompose_gemm(Node node, Builder& build) {
  const auto param = node.param<GemmParam>();
  const Value a = node.input(0);
  const Value b = node.input(1);
  const Value c = param.beta != 0 ? node.input(2) : Value();
  const bool scales_integers = !is_float(a.dtype()) && (param.alpha != 1 || (c && param.beta != 1));
  const auto scaled = [&](Value x, float factor) {
    x = scales_integers ? build.cast(x, DataType::kFloat64) : x;
    return factor == 1 ? x : build.op("Mul", x, factor);
  };

  const Value y =
      scaled(build.matmul(param.transpose_a && a.rank() > 1 ? build.swap_last_axes(a) : a,
                          param.transpose_b ? build.swap_last_axes(b) : b),
             param.alpha);
  build.replace(node.output(), c ? build.op("Add", {y, scaled(c, param.beta)}) : y);
}

// A scale or zero point, shaped so that a vector runs along the axis that `trailing` others follow.
Value along(Builder& build, Value setting, DataType dtype, int trailing) {
  Shape shape = setting.shape();
  if (product(shape).is(1)) {
    shape.clear();
  } else if (shape.size() == 1) {
    shape.resize(1 + trailing, 1);
  }
  return build.reshape(build.cast(setting, dtype), shape);
}

Value centered(Builder& build, Value x, Value zero_point, DataType dtype, int trailing) {
  const Value wide = build.cast(x, dtype);
  return zero_point ? build.op("Sub", {wide, along(build, zero_point, dtype, trailing)}) : wide;
}

// float32 has the tuned kernels, and holds every sum of so few products of bytes exactly.
bool sums_fit_float32(Dim terms) {
  constexpr int64_t kMostTerms = (1 << 24) / (255 * 255);
  return terms.highest() <= kMostTerms;
}

struct Factors {
  Value a;
  Value zero_point_of_a;
  Value b;
  Value zero_point_of_b;
};

Value integer_matmul(Builder& build, const Factors& factors, DataType dtype) {
  return build.op("MatMul", {centered(build, factors.a, factors.zero_point_of_a, dtype, 1),
                             centered(build, factors.b, factors.zero_point_of_b, dtype, 0)});
}

Value integer_conv(Builder& build, const Factors& factors, const ConvParam& param) {
  const int rank = factors.b.rank();
  // The fast algorithms for larger kernels are not exact.
  const bool fits = product(factors.b.shape(), 2, rank).is(1) && sums_fit_float32(factors.b.dim(1));
  const DataType dtype = fits ? DataType::kFloat32 : DataType::kFloat64;
  return build.op("Conv",
                  {centered(build, factors.a, factors.zero_point_of_a, dtype, 0),
                   centered(build, factors.b, factors.zero_point_of_b, dtype, rank - 1)},
                  param);
}

Factors integer_factors(Node node) {
  using enum IntegerProduct::Input;
  return {node.input(kA), node.input(kZeroPointOfA), node.input(kB), node.input(kZeroPointOfB)};
}

Factors qlinear_factors(Node node) {
  using enum QLinearProduct::Input;
  return {node.input(kA), node.input(kZeroPointOfA), node.input(kB), node.input(kZeroPointOfB)};
}

void decompose_matmul_integer(Node node, Builder& build) {
  const Factors factors = integer_factors(node);
  const DataType dtype =
      sums_fit_float32(factors.a.dim(-1)) ? DataType::kFloat32 : DataType::kInt32;
  build.replace(node.output(), integer_matmul(build, factors, dtype));
}

void decompose_conv_integer(Node node, Builder& build) {
  build.replace(node.output(), integer_conv(build, integer_factors(node), node.param<ConvParam>()));
}

// B's scale runs along the axis of the sums that `trailing` others follow.
void requantize(Node node, Builder& build, Value sums, int trailing) {
  using enum QLinearProduct::Input;
  constexpr DataType kReal = DataType::kFloat32;
  const Value scales = build.op("Mul", {along(build, node.input(kScaleOfA), kReal, 1),
                                        along(build, node.input(kScaleOfB), kReal, trailing)});
  const Value factor = build.op("Div", {scales, along(build, node.input(kScaleOfY), kReal, 0)});
  const Value steps = build.op("Mul", {build.cast(sums, kReal), factor});
  build.replace(node.output(), build.op("QuantizeLinear",
                                        {steps, build.like(steps, 1), node.input(kZeroPointOfY)}));
}

// A sum too large for float32 to hold exactly would be rounded on its way to a byte in any case.
void decompose_qlinear_matmul(Node node, Builder& build) {
  requantize(node, build, integer_matmul(build, qlinear_factors(node), DataType::kFloat32), 0);
}

void decompose_qlinear_conv(Node node, Builder& build) {
  Value sums = integer_conv(build, qlinear_factors(node), node.param<ConvParam>());
  const int spatial = sums.rank() - 2;
  if (const Value bias = node.input(QLinearProduct::kBias)) {
    sums = build.op("Add", {sums, along(build, bias, sums.dtype(), spatial)});
  }
  requantize(node, build, sums, spatial);
}

// The kernels take their real numbers as floats only.
void decompose_quantize_of_integers(Node node, Builder& build) {
  if (!is_float(node.input(0).dtype()) || !is_float(node.input(1).dtype())) {
    build.replace(node.output(),
                  build.op("QuantizeLinear",
                           {build.cast(node.input(0), DataType::kFloat32),
                            build.cast(node.input(1), DataType::kFloat32), node.input(2)},
                           node.param<QuantizeParam>()));
  }
}

void decompose_dynamic_quantize(Node node, Builder& build) {
  constexpr double kSteps = 255;
  const Value x = node.input(0);
  const auto extreme = [&](const char* reduction, const char* with_zero) {
    return build.op(with_zero, build.reshape(build.op(reduction, {x}), {}), 0);
  };

  const Value low = extreme("ReduceMin", "Min");
  const Value span = build.op("Sub", {extreme("ReduceMax", "Max"), low});
  const Value scale = build.op(
      "Where", {build.op("Equal", span, 0), build.like(x, 1), build.op("Div", span, kSteps)});
  const Value zero_point = build.op("QuantizeLinear", {build.op("Neg", {low}), scale});

  build.replace(node.output(0), build.op("QuantizeLinear", {x, scale, zero_point}));
  build.replace(node.output(1), scale);
  build.replace(node.output(2), zero_point);
}

REGISTER_DECOMPOSITION(decompose_integer_matmul, "", "MatMul");
REGISTER_DECOMPOSITION(decompose_gemm, "", "Gemm");
REGISTER_DECOMPOSITION(decompose_matmul_integer, "", "MatMulInteger");
REGISTER_DECOMPOSITION(decompose_conv_integer, "", "ConvInteger");
REGISTER_DECOMPOSITION(decompose_qlinear_matmul, "", "QLinearMatMul");
REGISTER_DECOMPOSITION(decompose_qlinear_conv, "", "QLinearConv");
REGISTER_DECOMPOSITION(decompose_quantize_of_integers, "", "QuantizeLinear");
REGISTER_DECOMPOSITION(decompose_dynamic_quantize, "", "DynamicQuantizeLinear");

}  // namespace
}  // namespace mini_infer::onnx_ops
