// The operators that give one element for each string, or for each pair of them.
#include "kernels/cpu/extra/murmur_hash.h"
#include "plugin_packs/cpu_text/pattern.h"
#include "plugin_packs/cpu_text/text.h"

namespace mini_infer::cpu_packs {
namespace {

// Output 0 gets combine(a, b) for the texts of the two inputs, which are broadcast.
template <class Combine>
void combine_strings(const Call& call, const StridedLoop& loop, Combine combine) {
  using Result = std::invoke_result_t<Combine, std::string_view, std::string_view>;
  const auto* a = call.input(0).data<String>();
  const auto* b = call.input(1).data<String>();
  auto* y = call.output().data<Result>();

  const cpu::PerOperand& strides = loop.axes().front().strides;
  loop.for_each_run(0, loop.size(), [&](const cpu::PerOperand& offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      y[offsets[0] + i * strides[0]] =
          combine(a[offsets[1] + i * strides[1]].view(), b[offsets[2] + i * strides[2]].view());
    }
  });
}

template <class Derived>
struct PairPlugin : MovingPlugin<Derived> {
  static bool accept(Node node) { return node.input(0).dtype() == DataType::kString; }

  static StridedLoop configure(const Setup& setup) {
    return broadcast_loop(setup.output(), {setup.input(0), setup.input(1)});
  }
};

struct StringEqual : PairPlugin<StringEqual> {
  static void enqueue(const Call& call, const StridedLoop& loop) {
    combine_strings(call, loop, std::equal_to<>());
  }
};

struct StringConcat : PairPlugin<StringConcat> {
  static void infer_output_shapes(ShapeContext& node) {
    require_strings(node, 0);
    require_strings(node, 1);
    node.set_output(0, DataType::kString,
                    node.broadcast(node.input(0).shape(), node.input(1).shape()));
  }

  static void enqueue(const Call& call, const StridedLoop& loop) {
    std::string joined;
    combine_strings(call, loop, [&](std::string_view a, std::string_view b) {
      return make_string(call, joined.assign(a).append(b));
    });
  }
};

class RegexFullMatch {
 public:
  struct Param {
    std::string pattern;

    void fields(Fields& field) { field.required("pattern", pattern); }
  };

  static void infer(ShapeContext& node) {
    require_strings(node, 0);
    node.set_output(0, DataType::kBool, node.input(0).shape());
  }

  RegexFullMatch(Node /*node*/, const Param& param) : pattern_(param.pattern) {}

  void run(const Call& call) const {
    std::ranges::transform(strings_of(call.input(0)), call.output().data<bool>(),
                           [&](String text) { return pattern_.matches_all_of(text.view()); });
  }

 private:
  Pattern pattern_;
};

struct MurmurParam {
  int64_t seed = 0;
  bool positive = true;

  void fields(Fields& field) {
    field("seed", seed);
    field("positive", positive);
  }
};

// A number is hashed as its bytes.
struct MurmurHash3 : MovingPlugin<MurmurHash3, MurmurParam> {
  static void infer_output_shapes(ShapeContext& node, const MurmurParam& param) {
    const DataType dtype = node.input(0).dtype();
    require(size_of(dtype) >= sizeof(uint32_t), "the input is ", dtype,
            ", but must be strings, or numbers of 32 or 64 bits");
    node.set_output(0, param.positive ? DataType::kUInt32 : DataType::kInt32,
                    node.input(0).shape());
  }

  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const size_t size = size_of(x.dtype());
    auto* hashes = static_cast<uint32_t*>(call.output().raw());

    for (int64_t i = 0; i < x.size(); ++i) {
      const std::string_view bytes =
          x.dtype() == DataType::kString
              ? x.data<String>()[i].view()
              : std::string_view(static_cast<const char*>(x.raw()) + i * size, size);
      hashes[i] = cpu::murmur_hash3(bytes, static_cast<uint32_t>(param().seed));
    }
  }
};

REGISTER_PLUGIN(StringEqual, "", "Equal").accepts({DataType::kString});
REGISTER_PLUGIN(StringConcat, "", "StringConcat")
    .versions(20)
    .inputs(2)
    .accepts({DataType::kString});
REGISTER_SHARED_OPERATOR(RegexFullMatch, "", "RegexFullMatch")
    .versions(20)
    .accepts({DataType::kString});
REGISTER_PLUGIN(MurmurHash3, "com.microsoft", "MurmurHash3").accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::cpu_packs
