// QuantizedConv and QuantizedLinear (X, W, bias?, residual?, X's scale, X's zero point?,
//                                    W's scale, W's zero point?) -> Y
//
//   Y = activation(round(product(X, W) + bias) + residual)
//
// W is a constant. So are its scale and zero point, which are scalars or have one number for each
// output channel. X's are scalars, and may be computed during the run.
#pragma once

#include "plugin_packs/common/fusion/epilogue.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::fusion {

inline constexpr const char* kQuantizedConv = "QuantizedConv";
inline constexpr const char* kQuantizedLinear = "QuantizedLinear";

// After those of EpilogueInput.
enum ScaleInput : int { kInputScale = 4, kInputZeroPoint, kWeightScale, kWeightZeroPoint };

inline bool is_byte(sdk::DataType dtype) {
  return dtype == sdk::DataType::kInt8 || dtype == sdk::DataType::kUInt8;
}

// How a tensor is stored: as floats, or as bytes with one constant scale.
struct StorageParam {
  int64_t dtype = MI_FLOAT32;
  float scale = 1;
  int64_t zero_point = 0;

  bool operator==(const StorageParam&) const = default;

  bool is_bytes() const { return dtype != MI_FLOAT32; }

  // As a kernel's {scale, zero point, is signed}.
  template <class Quantization>
  std::optional<Quantization> as() const {
    if (!is_bytes()) {
      return std::nullopt;
    }
    return Quantization{scale, static_cast<int32_t>(zero_point), dtype == MI_INT8};
  }

  void fields(sdk::Fields& field, const char* dtype_name = "dtype",
              const char* scale_name = "scale", const char* zero_point_name = "zero_point") {
    field(dtype_name, dtype);
    field(scale_name, scale);
    field(zero_point_name, zero_point);
  }
};

struct LayerParam : onnx_ops::ConvParam {
  bool transposed = false;  // A linear layer's W is [N, K] rather than [K, N].
  ActivationParam activation;
  StorageParam rounding;
  StorageParam residual;
  StorageParam output;

  void fields(sdk::Fields& field) {
    ConvParam::fields(field);
    field("transposed", transposed);
    activation.fields(field);
    rounding.fields(field, "rounding_dtype", "rounding_scale", "rounding_zero_point");
    residual.fields(field, "residual_dtype", "residual_scale", "residual_zero_point");
    output.fields(field, "output_dtype", "output_scale", "output_zero_point");
  }
};

inline bool is_convolution(sdk::Node node) {
  return node.op_type().ends_with("Conv");
}

// The storage that a scale and a zero point describe, if they are constant scalars.
std::optional<StorageParam> constant_storage(sdk::DataType dtype, sdk::Value scale,
                                             sdk::Value zero_point);

// The same for a QuantizeLinear from float32, or a DequantizeLinear to it.
std::optional<StorageParam> storage_of(sdk::Node conversion);

// The shape rule, for any layer with these inputs and fields.
void infer_layer(sdk::ShapeContext& node, const LayerParam& param);

void register_integer_recognition(const Target& target);
void register_integer_growth(const Target& target);

// Both schemas, and both of the above.
bool register_integer_layers(const Target& target);

}  // namespace mini_infer::fusion
