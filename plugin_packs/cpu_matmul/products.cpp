// MatMul, Gemm and FusedLinear. Integers are not vectorised.

#include <bit>

#include "kernels/cpu/matmul.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/fusion/linear.h"
#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops");

namespace mini_infer::cpu {
namespace {

constexpr int kA = 0;
constexpr int kB = 1;
constexpr int kC = 2;

// Which matrix of A meets which of B, for each matrix of the output.
std::vector<MatmulShape::Pair> broadcast_pairs(const std::vector<int64_t>& batch_of_a,
                                               const std::vector<int64_t>& batch_of_b) {
  std::vector<MatmulShape::Pair> pairs(1);
  for (size_t axis = 0; axis < batch_of_a.size(); ++axis) {
    const int64_t of_a = batch_of_a[axis];
    const int64_t of_b = batch_of_b[axis];
    std::vector<MatmulShape::Pair> longer;
    for (const auto [a, b] : pairs) {
      for (int64_t i = 0; i < std::max(of_a, of_b); ++i) {
        longer.push_back({a * of_a + i % of_a, b * of_b + i % of_b});
      }
    }
    pairs = std::move(longer);
  }
  return pairs;
}

// What the three operators share: B is packed once if it is a constant. Derived fills in a
// MatmulShape in two parts: describe_b, which packing needs, and describe_a, once A's size is
// known.
template <class Derived, class Param>
class Product : public sdk::CPUPlugin<Derived, Param> {
 public:
  bool accept(sdk::Node node) {
    const sdk::DataType dtype = node.input(kB).dtype();
    packs_b_ = node.input(kB).is_constant() &&
               (dtype == sdk::DataType::kFloat32 || sdk::is_16_bit_float(dtype));
    return true;
  }

  void formats(sdk::Formats& formats) const {
    sdk::Format& format = formats.add();
    if (packs_b_) {
      format.packed(kB);
    }
  }

  void initialize(const sdk::Setup& setup) {
    if (!packs_b_) {
      return;
    }
    const MatmulShape shape = derived().describe_b(setup.input(kB));
    const int64_t matrices = setup.input(kB).size(0, setup.input(kB).rank() - 2);
    const std::string packing = sdk::concat(shape.transpose_b ? "transposed_panels" : "panels",
                                            ".scale", std::bit_cast<uint32_t>(shape.scale));
    const auto fill = [&](const float* b, float* packed) {
      for (int64_t i = 0; i < matrices; ++i) {
        shape.pack_b(b + i * shape.depth * shape.columns, packed + i * shape.packed_b_size(),
                     parallel_of(setup));
      }
    };
    packed_b_ = pack_floats(setup, kB, packing, matrices * shape.packed_b_size(), fill);
  }

  MatmulShape configure(const sdk::Setup& setup) const {
    MatmulShape shape = derived().describe_b(setup.input(kB));
    shape.b_is_packed = packs_b_;
    derived().describe_a(setup, shape);
    if (setup.output().dtype() == sdk::DataType::kFloat32) {
      setup.reserve_workspace(shape.workspace_size(setup.thread_count()) * sizeof(float));
    }
    return shape;
  }

 protected:
  void multiply(const sdk::Call& call, const MatmulShape& shape, const Epilogue& epilogue) const {
    matmul(shape,
           {.a = call.input(kA).data<float>(),
            .b = packs_b_ ? packed_b_ : call.input(kB).data<float>(),
            .output = call.output().data<float>(),
            .epilogue = epilogue,
            .workspace = call.workspace<float>()},
           parallel_of(call));
  }

 private:
  const Derived& derived() const { return static_cast<const Derived&>(*this); }

  bool packs_b_ = false;
  const float* packed_b_ = nullptr;
};

template <class T>
void add_plain_product(const sdk::Call& call, const MatmulShape& shape) {
  const T* a = call.input(kA).data<T>();
  const T* b = call.input(kB).data<T>();
  if constexpr (std::is_same_v<T, double>) {
    add_matmul_of_doubles(shape, a, b, call.output().data<T>(), parallel_of(call));
  } else {
    add_plain_matmul(shape, a, b, call.output().data<T>(), parallel_of(call));
  }
}

MatmulShape describe_matrix(const sdk::Tensor& b, bool transposed) {
  return {.depth = b.dim(transposed ? 1 : 0),
          .columns = b.dim(transposed ? 0 : 1),
          .transpose_b = transposed};
}

struct MatMul : Product<MatMul, sdk::NoParam> {
  using Types = sdk::TypeList<float, double, int32_t, int64_t>;

  static MatmulShape describe_b(const sdk::Tensor& b) {
    return b.rank() == 1 ? MatmulShape{.depth = b.dim(0), .columns = 1}
                         : MatmulShape{.depth = b.dim(-2), .columns = b.dim(-1)};
  }

  static void describe_a(const sdk::Setup& setup, MatmulShape& shape) {
    const sdk::Tensor a = setup.input(kA);
    const sdk::Tensor b = setup.input(kB);
    if (b.size(0, b.rank() - 2) == 1) {
      // All of A's matrices meet the same one, so they are one tall matrix.
      shape.rows = a.size(0, a.rank() - 1);
      return;
    }
    const auto sizes = onnx_ops::matmul_sizes(a.dims().to_vector(), b.dims().to_vector());
    shape.rows = sizes.m;
    shape.pairs = broadcast_pairs(sizes.batch_of_a, sizes.batch_of_b);
  }

  template <class T>
  void enqueue(const sdk::Call& call, const MatmulShape& shape) const {
    if constexpr (std::is_same_v<T, float>) {
      multiply(call, shape, {});
    } else {
      std::fill_n(call.output().data<T>(), call.output().size(), T{0});
      add_plain_product<T>(call, shape);
    }
  }
};

struct Gemm : Product<Gemm, onnx_ops::GemmParam> {
  using Types = sdk::TypeList<float, double>;

  // onnx_ops spells out a Gemm of any other rank.
  bool accept(sdk::Node node) { return node.input(kA).rank() == 2 && Product::accept(node); }

  MatmulShape describe_b(const sdk::Tensor& b) const {
    MatmulShape shape = describe_matrix(b, param().transpose_b);
    shape.scale = param().alpha;
    return shape;
  }

  void describe_a(const sdk::Setup& setup, MatmulShape& shape) const {
    shape.rows = setup.output().dim(0);
    shape.transpose_a = param().transpose_a;
  }

  template <class T>
  void enqueue(const sdk::Call& call, const MatmulShape& shape) const {
    T* output = call.output().data<T>();
    const bool has_c = call.has_input(kC) && param().beta != 0;
    if (has_c) {
      broadcast_c(call.input(kC), shape, output);
    }
    if constexpr (std::is_same_v<T, float>) {
      multiply(call, shape, {.residual = has_c ? output : nullptr});
    } else {
      std::fill_n(output, has_c ? 0 : call.output().size(), T{0});
      add_plain_product<T>(call, shape);
    }
  }

  template <class T>
  void broadcast_c(const sdk::Tensor& c, const MatmulShape& shape, T* output) const {
    const int64_t columns = c.rank() > 0 ? c.dim(-1) : 1;
    const int64_t row_stride = c.size() > columns ? columns : 0;
    const int64_t column_stride = columns > 1 ? 1 : 0;
    const T beta = param().beta;
    const T* values = c.data<T>();
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t column = 0; column < shape.columns; ++column) {
        *output++ = beta * values[row * row_stride + column * column_stride];
      }
    }
  }
};

class FusedLinear : public Product<FusedLinear, fusion::FusedLinearParam> {
 public:
  bool accept(sdk::Node node) {
    activation_ = param().activation.get().as<Activation>();
    residual_is_input_ = node.input(fusion::kResidual) == node.input(kA);
    return Product::accept(node);
  }

  MatmulShape describe_b(const sdk::Tensor& b) const {
    return describe_matrix(b, param().transposed);
  }

  static void describe_a(const sdk::Setup& setup, MatmulShape& shape) {
    shape.rows = setup.input(kA).size(0, setup.input(kA).rank() - 1);
  }

  MatmulShape configure(const sdk::Setup& setup) const {
    if (setup.has_input(fusion::kResidual) && !residual_is_input_) {
      setup.offer_in_place(fusion::kResidual);
    }
    return Product::configure(setup);
  }

  void enqueue(const sdk::Call& call, const MatmulShape& shape) const {
    multiply(call, shape,
             {optional_floats(call, fusion::kBias), optional_floats(call, fusion::kResidual),
              activation_});
  }

 private:
  Activation activation_;
  bool residual_is_input_ = false;
};

REGISTER_PLUGIN(MatMul, "", "MatMul");
REGISTER_PLUGIN(Gemm, "", "Gemm");

MINI_INFER_ON_LOAD fusion::register_fused_linear(fusion::kCpu);
REGISTER_PLUGIN(FusedLinear, fusion::kCpu.domain, fusion::kFusedLinear);

}  // namespace
}  // namespace mini_infer::cpu
