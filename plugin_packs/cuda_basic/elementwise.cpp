// The elementwise operators that are no formula of floats.
#include "plugin_packs/common/onnx/elementwise.h"

#include "kernels/cuda/elementwise.h"
#include "plugin_packs/common/stock_pack.h"
#include "plugin_packs/cuda_basic/elementwise_plugin.h"
#include "plugin_packs/cuda_basic/operator_table.h"

STOCK_PACK("cuda", "onnx_ops,cuda_backend");

namespace mini_infer::cuda_packs {
namespace {

using cuda::BinaryOp;
using cuda::Comparison;

constexpr Named<BinaryOp> kIntegerOps[] = {
    {"Add", BinaryOp::kAdd}, {"Sum", BinaryOp::kAdd}, {"Sub", BinaryOp::kSub},
    {"Mul", BinaryOp::kMul}, {"Div", BinaryOp::kDiv}, {"Pow", BinaryOp::kPow},
    {"Min", BinaryOp::kMin}, {"Max", BinaryOp::kMax}, {"Mod", BinaryOp::kModulo}};

class IntegerArithmetic : public Elementwise<IntegerArithmetic, onnx_ops::ModParam> {
 public:
  using Types = TypeList<int64_t, int32_t>;

  bool accept(Node node) {
    op_ = param().fmod ? BinaryOp::kRemainder : op_of(node, kIntegerOps);
    return node.input_count() == 2 && node.input(1).dtype() == node.input(0).dtype();
  }

  template <class T>
  void enqueue(const Call& call) const {
    const MemoryOrder order(call.output());
    cuda::integer_binary(op_, kType<T>, order.shape(), order.operand(call.input(0)),
                         order.operand(call.input(1)), call.output().raw(), get_cuda_stream(call));
  }

 private:
  BinaryOp op_{};
};

MINI_INFER_ON_LOAD register_table<IntegerArithmetic>(kIntegerOps);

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
    const cuda::Activation clip{cuda::Activation::kClip, bound(1, param().min.value_or(-INFINITY)),
                                bound(2, param().max.value_or(INFINITY))};
    cuda::bias_activation(clip, kType<T>, call.output().size(), 1, call.input(0).raw(), nullptr,
                          nullptr, call.output().raw(), get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Clip, "", "Clip");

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
