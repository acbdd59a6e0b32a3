// The operators on matrices: Det and GroupedMatMul.
#include <cmath>

#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/cpu_extra/matrix.h"
#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  double result = 1;
  for (int64_t column = 0; column < size && result != 0; ++column) {
    double* top = matrix + column * size;
    double* pivot = top;
    for (double* row = top; row < matrix + size * size; row += size) {
      pivot = std::abs(row[column]) > std::abs(pivot[column]) ? row : pivot;
    }
    if (pivot != top) {
      std::swap_ranges(top, top + size, pivot);
      result = -result;
    }
    result *= top[column];

    for (double* row = top + size; row < matrix + size * size; row += size) {
      const double factor = row[column] / top[column];
#pragma omp simd
      for (int64_t i = column; i < size; ++i) {
        row[i] -= factor * top[i];
      }
    }
  }
  return result;
}

struct Det : RealPlugin<Det> {
  static void infer_output_shapes(ShapeContext& node) {
    const Value x = node.input(0);
    require_type(node, 0, TypeClass::kFloat);
    require_rank(node, 0, 2, kUnbounded);
    node.require(x.dim(-1) == x.dim(-2), "the matrices must be square");

    Shape shape = x.shape();
    shape.resize(shape.size() - 2);
    node.set_output(0, x.dtype(), shape);
  }

  static void configure(const Setup& setup) {
    setup.reserve_workspace(setup.input(0).size() * sizeof(double));
  }

  template <class T>
  static void enqueue(const Call& call) {
    const int64_t size = call.input(0).dim(-1);
    auto* matrices = call.workspace<double>();
    T* output = call.output().data<T>();
    cast_elements(call, call.input(0), ScalarType::kFloat64, matrices);
    parallel_of(call).for_ranges(call.output().size(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        output[i] = static_cast<T>(determinant(matrices + i * size * size, size));
      }
    });
  }
};

REGISTER_PLUGIN(Det, "", "Det").versions(11);

struct GroupedMatMulParam {
  bool transpose_b = false;

  void fields(Fields& field) { field("transB", transpose_b); }
};

// The tokens that chose a group are collected into one matrix, for one product.
class GroupedMatMul : public RealPlugin<GroupedMatMul, GroupedMatMulParam> {
 public:
  enum Input { kTokens, kWeights, kChoices, kBias };

  static void infer_output_shapes(ShapeContext& node, const GroupedMatMulParam& param) {
    const DataType dtype = common_type(node, TypeClass::kFloat, kTokens, kChoices);
    require(!node.input(kBias) || node.input(kBias).dtype() == dtype,
            "the bias must have the tokens' type");
    require_type(node, kChoices, TypeClass::kIndex);
    require_rank(node, kWeights, 3);
    require_rank(node, kChoices, 2);

    const Value weights = node.input(kWeights);
    const Value choices = node.input(kChoices);
    const Dim columns = weights.dim(param.transpose_b ? 1 : 2);
    require_shape(node, kTokens, {choices.dim(0), weights.dim(param.transpose_b ? 2 : 1)});
    require_shape(node, kBias, {weights.dim(0), columns});
    node.set_output(0, dtype, {choices.dim(0), choices.dim(1), columns});
  }

  template <class T>
  void enqueue(const Call& call) const {
    const Integers choices = input_or_field(call, kChoices);
    std::vector<Integers> slots(call.input(kWeights).dim(0));
    for (int64_t slot = 0; slot < std::ssize(choices); ++slot) {
      require(choices[slot] >= 0, "the group ", choices[slot], " is negative");
      slots[checked_index(choices[slot], std::ssize(slots))].push_back(slot);
    }
    for (int64_t group = 0; group < std::ssize(slots); ++group) {
      if (!slots[group].empty()) {
        multiply_group<T>(call, group, slots[group]);
      }
    }
  }

 private:
  template <class T>
  void multiply_group(const Call& call, int64_t group, const Integers& slots) const {
    const OutputTensor y = call.output();
    const MatmulShape shape{.rows = std::ssize(slots),
                            .depth = call.input(kTokens).dim(1),
                            .columns = y.dim(2),
                            .transpose_b = param().transpose_b};
    std::vector<T> tokens(shape.rows * shape.depth);
    std::vector<T> results(shape.rows * shape.columns);
    std::vector<float> workspace(shape.workspace_size(call.thread_count()));

    for (int64_t row = 0; row < shape.rows; ++row) {
      std::copy_n(call.input(kTokens).data<T>() + slots[row] / y.dim(1) * shape.depth, shape.depth,
                  tokens.data() + row * shape.depth);
      if (const T* bias = optional_input<T>(call, kBias)) {
        std::copy_n(bias + group * shape.columns, shape.columns,
                    results.data() + row * shape.columns);
      }
    }
    add_product(call, shape, tokens.data(),
                call.input(kWeights).data<T>() + group * shape.depth * shape.columns,
                results.data(), workspace.data());
    for (int64_t row = 0; row < shape.rows; ++row) {
      std::copy_n(results.data() + row * shape.columns, shape.columns,
                  y.data<T>() + slots[row] * shape.columns);
    }
  }
};

REGISTER_PLUGIN(GroupedMatMul, "", "GroupedMatMul").versions(29).inputs(3, 4);

}  // namespace
}  // namespace mini_infer::cpu_packs
