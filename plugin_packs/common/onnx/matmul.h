// Gemm and MatMul.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

// Y = alpha * A' * B' + beta * C, where C is optional and broadcasts to [m, n].
// From version 29 A may have any rank. A plugin may decline that: it then becomes a MatMul.
struct GemmParam {
  float alpha = 1;
  float beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;

  void fields(Fields& field) {
    field("alpha", alpha);
    field("beta", beta);
    field("transA", transpose_a);
    field("transB", transpose_b);
  }
};

// [batch..., m, k] times [batch..., k, n]. The two batch shapes have one length, and broadcast.
template <class Size>
struct ProductSizes {
  Size m;
  Size n;
  Size k;
  Size k_of_b;  // The schema has required that it equals k.
  std::vector<Size> batch_of_a;
  std::vector<Size> batch_of_b;
};

template <class Size>
ProductSizes<Size> gemm_sizes(const GemmParam& param, const std::vector<Size>& a,
                              const std::vector<Size>& b) {
  const int row_of_a = param.transpose_a ? 1 : 0;
  const int row_of_b = param.transpose_b ? 1 : 0;
  return {a[row_of_a], b[1 - row_of_b], a[1 - row_of_a], b[row_of_b], {}, {}};
}

// A vector is one row on the left, and one column on the right.
template <class Size>
ProductSizes<Size> matmul_sizes(std::vector<Size> a, std::vector<Size> b) {
  if (b.size() == 1) {
    b.push_back(1);
  }
  const size_t rank = max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  return {a[rank - 2],
          b[rank - 1],
          a[rank - 1],
          b[rank - 2],
          std::vector<Size>(a.begin(), a.end() - 2),
          std::vector<Size>(b.begin(), b.end() - 2)};
}

// Checks the shapes of the two factors, of rank 1 or more, and returns the product's.
inline Shape product_shape(const ShapeContext& node, const Shape& a, const Shape& b) {
  const ProductSizes<Dim> sizes = matmul_sizes(a, b);
  node.require(sizes.k == sizes.k_of_b, "A's columns must be as many as B's rows");

  Shape shape = node.broadcast(sizes.batch_of_a, sizes.batch_of_b);
  if (a.size() > 1) {
    shape.push_back(sizes.m);
  }
  if (b.size() > 1) {
    shape.push_back(sizes.n);
  }
  node.set_multiply_adds(shape, sizes.k);
  return shape;
}

// The same for two of the node's inputs.
inline Shape matmul_output_shape(const ShapeContext& node, int a = 0, int b = 1) {
  require_rank(node, a, 1, kUnbounded);
  require_rank(node, b, 1, kUnbounded);
  return product_shape(node, node.input(a).shape(), node.input(b).shape());
}

struct GroupedMatMulParam {
  enum Input { kTokens, kWeights, kChoices, kBias };

  bool transpose_b = false;

  void fields(Fields& field) { field("transB", transpose_b); }
};

}  // namespace mini_infer::onnx_ops
