// The random operators.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct SeededParam {
  std::optional<int64_t> dtype;
  std::optional<float> seed;

  void fields(Fields& field) {
    field("dtype", dtype);
    field("seed", seed);
  }

  DataType type_or(DataType otherwise) const { return dtype ? type_from_code(*dtype) : otherwise; }
};

// For RandomNormal and RandomUniform, and their forms that take an input's shape.
struct RandomParam : SeededParam {
  Integers shape;
  float low = 0;
  float high = 1;
  float mean = 0;
  float scale = 1;

  void fields(Fields& field) {
    SeededParam::fields(field);
    field("shape", shape);
    field("low", low);
    field("high", high);
    field("mean", mean);
    field("scale", scale);
  }
};

struct MultinomialParam : SeededParam {
  int64_t sample_size = 1;

  void fields(Fields& field) {
    SeededParam::fields(field);
    field("sample_size", sample_size);
  }
};

}  // namespace mini_infer::onnx_ops
