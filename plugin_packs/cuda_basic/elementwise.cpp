// Operators that work element by element, in either layout.
#include "plugin_packs/onnx_ops/elementwise.h"

#include "kernels/cuda/copy.h"
#include "kernels/cuda/elementwise.h"
#include "plugin_packs/cuda_basic/operator_table.h"
#include "plugin_packs/cuda_common/tensors.h"
#include "plugin_packs/fusion/activation.h"
#include "plugin_packs/stock_pack.h"

STOCK_PACK("cuda", "onnx_ops,cuda_backend");

namespace mini_infer::cuda_packs {
namespace {

using cuda::BinaryOp;
using cuda::Comparison;
using cuda::UnaryOp;

template <class Derived, class Param = NoParam>
class Elementwise : public CUDAPlugin<Derived, Param> {
 public:
  void formats(Formats& formats) const { add_both_layouts(formats); }

  void configure(const Setup& setup) const {
    const Tensor y = setup.output();
    for (int index = 0; index < std::min(setup.input_count(), 2); ++index) {
      const Tensor x = setup.input(index);
      if (x.dtype() == y.dtype() && x.dims() == y.dims()) {
        setup.offer_in_place(index);
      }
    }
  }
};

constexpr Named<UnaryOp> kUnaryOps[] = {
    {"Abs", UnaryOp::kAbs},          {"Neg", UnaryOp::kNeg},
    {"Sqrt", UnaryOp::kSqrt},        {"Reciprocal", UnaryOp::kReciprocal},
    {"Exp", UnaryOp::kExp},          {"Log", UnaryOp::kLog},
    {"Erf", UnaryOp::kErf},          {"Sin", UnaryOp::kSin},
    {"Cos", UnaryOp::kCos},          {"Floor", UnaryOp::kFloor},
    {"Ceil", UnaryOp::kCeil},        {"Round", UnaryOp::kRound},
    {"Softplus", UnaryOp::kSoftplus}};

class Unary : public Elementwise<Unary> {
 public:
  using Types = Floats;

  bool accept(Node node) {
    op_ = op_of(node, kUnaryOps);
    return true;
  }

  template <class T>
  void enqueue(const Call& call) const {
    cuda::unary(op_, kType<T>, call.output().size(), call.input(0).raw(), call.output().raw(),
                get_cuda_stream(call));
  }

 private:
  UnaryOp op_{};
};

MINI_INFER_ON_LOAD register_table<Unary>(kUnaryOps);

void activate(const Call& call, const cuda::Activation& activation, cudaStream_t stream) {
  const OutputTensor y = call.output();
  cuda::bias_activation(activation, type_of(y), y.size(), 1, call.input(0).raw(), nullptr, nullptr,
                        y.raw(), stream);
}

class Activation : public Elementwise<Activation> {
 public:
  using Types = Floats;

  bool accept(Node node) {
    activation_ = fusion::activation_of(node).as<cuda::Activation>();
    return activation_.kind != cuda::Activation::kNone;
  }

  template <class T>
  void enqueue(const Call& call) const {
    activate(call, activation_, get_cuda_stream(call));
  }

 private:
  cuda::Activation activation_;
};

REGISTER_PLUGIN(Activation, "", "Relu");
REGISTER_PLUGIN(Activation, "", "LeakyRelu");
REGISTER_PLUGIN(Activation, "", "Sigmoid");
REGISTER_PLUGIN(Activation, "", "Tanh");
REGISTER_PLUGIN(Activation, "", "Swish");
REGISTER_PLUGIN(Activation, "", "HardSigmoid");
REGISTER_PLUGIN(Activation, "", "HardSwish");
REGISTER_PLUGIN(Activation, "", "Gelu");

class Clip : public CUDAPlugin<Clip, onnx_ops::ClipParam> {
 public:
  using Types = Floats;

  void formats(Formats& formats) const {
    for (const char* layout : {kLinear, kChannelsLast}) {
      formats.add(layout).on_host(1).on_host(2);
    }
  }

  void configure(const Setup& setup) const { setup.offer_in_place(); }

  template <class T>
  void enqueue(const Call& call) const {
    const auto bound = [&](int index, float otherwise) {
      return call.has_input(index) ? call.input(index).scalar<float>() : otherwise;
    };
    activate(call,
             {cuda::Activation::kClip, bound(1, param().min.value_or(-INFINITY)),
              bound(2, param().max.value_or(INFINITY))},
             get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Clip, "", "Clip");

constexpr Named<BinaryOp> kBinaryOps[] = {
    {"Add", BinaryOp::kAdd}, {"Sum", BinaryOp::kAdd}, {"Sub", BinaryOp::kSub},
    {"Mul", BinaryOp::kMul}, {"Div", BinaryOp::kDiv}, {"Pow", BinaryOp::kPow},
    {"Min", BinaryOp::kMin}, {"Max", BinaryOp::kMax}, {"PRelu", BinaryOp::kPRelu}};

class Binary : public Elementwise<Binary> {
 public:
  using Types = Numbers;

  bool accept(Node node) {
    op_ = op_of(node, kBinaryOps);
    return node.input_count() == 1 || node.input(1).dtype() == node.input(0).dtype();
  }

  // With more inputs, the output is written before all have been read.
  void configure(const Setup& setup) const {
    if (setup.input_count() <= 2) {
      Elementwise::configure(setup);
    }
  }

  template <class T>
  void enqueue(const Call& call) const {
    fold_inputs(call, kType<T>);
  }

 private:
  void fold_inputs(const Call& call, cuda::Type type) const {
    const OutputTensor y = call.output();
    const MemoryOrder order(y);
    cuda::Operand left = order.operand(call.input(0));
    if (call.input_count() == 1) {
      cuda::strided_copy(cuda::size_of(type), order.shape(), left, y.raw(), left.strides,
                         get_cuda_stream(call));
    }
    for (int index = 1; index < call.input_count(); ++index) {
      cuda::binary(op_, type, order.shape(), left, order.operand(call.input(index)), y.raw(),
                   get_cuda_stream(call));
      left = order.operand(y);
    }
  }

  BinaryOp op_{};
};

MINI_INFER_ON_LOAD register_table<Binary>(kBinaryOps);

constexpr Named<Comparison> kComparisons[] = {{"Equal", Comparison::kEqual},
                                              {"Less", Comparison::kLess},
                                              {"LessOrEqual", Comparison::kLessOrEqual},
                                              {"Greater", Comparison::kGreater},
                                              {"GreaterOrEqual", Comparison::kGreaterOrEqual},
                                              {"And", Comparison::kAnd},
                                              {"Or", Comparison::kOr},
                                              {"Xor", Comparison::kXor}};

class Compare : public Elementwise<Compare> {
 public:
  using Types = TypeList<float, Half, BFloat16, int64_t, int32_t, bool>;

  bool accept(Node node) {
    op_ = op_of(node, kComparisons);
    return true;
  }

  template <class T>
  void enqueue(const Call& call) const {
    compare(call, kType<T>);
  }

 private:
  void compare(const Call& call, cuda::Type type) const {
    const MemoryOrder order(call.output());
    cuda::compare(op_, type, order.shape(), order.operand(call.input(0)),
                  order.operand(call.input(1)), call.output().data<bool>(), get_cuda_stream(call));
  }

  Comparison op_{};
};

MINI_INFER_ON_LOAD register_table<Compare>(kComparisons);

class Test : public Elementwise<Test> {
 public:
  using Types = TypeList<float, Half, BFloat16, bool>;

  template <class T>
  void enqueue(const Call& call) const {
    const auto predicate =
        std::is_same_v<T, bool> ? cuda::Predicate::kNot : cuda::Predicate::kIsNan;
    cuda::test(predicate, kType<T>, call.output().size(), call.input(0).raw(),
               call.output().data<bool>(), get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Test, "", "Not");
REGISTER_PLUGIN(Test, "", "IsNaN");

class Where : public Elementwise<Where> {
 public:
  using Types = AnyType;
  static constexpr int kTypedInput = 1;

  static void enqueue(const Call& call) {
    const OutputTensor y = call.output();
    const MemoryOrder order(y);
    cuda::where(size_of(y.dtype()), order.shape(), order.operand(call.input(0)),
                order.operand(call.input(1)), order.operand(call.input(2)), y.raw(),
                get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Where, "", "Where");

}  // namespace
}  // namespace mini_infer::cuda_packs
