// custom::SparseMatMul is x times a constant matrix that is mostly zeros. Its weights are packed
// only when the shapes are known, and a plan file keeps their count.
#include <algorithm>
#include <string>

#include "mini_infer/sdk.h"

using namespace mini_infer::sdk;

MINI_INFER_PACK("1.0.0", "cpu", "");

namespace {

constexpr int kWeights = 1;

struct Entry {
  int64_t row;
  int64_t column;
  double weight;
};

std::vector<Entry> non_zeros(const Tensor& weights) {
  std::vector<Entry> entries;
  for (int64_t index = 0; index < weights.size(); ++index) {
    if (const float weight = weights.data<float>()[index]; weight != 0) {
      entries.push_back({index / weights.dim(1), index % weights.dim(1), weight});
    }
  }
  return entries;
}

class SparseMatMul : public SimpleCPUPlugin<SparseMatMul> {
 public:
  static constexpr bool kPacksLate = true;

  static void infer_output_shapes(ShapeContext& node) {
    const Value x = node.input(0);
    const Value weights = node.input(kWeights);
    node.require(x.rank() == 2 && weights.rank() == 2, "both inputs must be matrices");
    node.require(x.dim(1) == weights.dim(0), "the inner sizes differ");
    node.set_output(0, x.dtype(), {x.dim(0), weights.dim(1)});
  }

  static bool accept(Node node) {
    return node.input(kWeights).is_constant() && node.input(kWeights).dtype() == DataType::kFloat32;
  }

  static void formats(Formats& formats) { formats.add().packed(kWeights); }

  void initialize(const Setup& setup) {
    if (!setup.saved_state().empty()) {
      count_ = std::stoul(std::string(setup.saved_state()));
      return;
    }
    count_ = non_zeros(setup.original(kWeights)).size();
    log(MI_LOG_INFO, "SparseMatMul counted ", count_, " weights that are not zero");
  }

  std::string serialize() const { return std::to_string(count_); }

  // One vector is read in order, and a batch is written a column at a time. The host makes each
  // packing once, whichever context asks first.
  const Entry* configure(const Setup& setup) const {
    const bool by_column = setup.input(0).dim(0) > 1;
    const char* packing = by_column ? "by column" : "by row";

    return setup.pack<Entry>(kWeights, packing, count_, [&](Entry* packed) {
      std::vector<Entry> entries = non_zeros(setup.original(kWeights));
      require(entries.size() == count_, "the saved count is not that of the weights");
      std::sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
        return by_column ? std::pair(a.column, a.row) < std::pair(b.column, b.row)
                         : std::pair(a.row, a.column) < std::pair(b.row, b.column);
      });
      std::copy(entries.begin(), entries.end(), packed);
    });
  }

  void enqueue(const Call& call, const Entry* entries) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    std::fill_n(y.data<float>(), y.size(), 0);

    for (const Entry& entry : Span<Entry>(entries, count_)) {
      for (int64_t item = 0; item < x.dim(0); ++item) {
        y.data<float>()[item * y.dim(1) + entry.column] +=
            x.data<float>()[item * x.dim(1) + entry.row] * entry.weight;
      }
    }
  }

 private:
  size_t count_ = 0;
};

REGISTER_PLUGIN(SparseMatMul, "custom", "SparseMatMul").inputs(2);

}  // namespace
