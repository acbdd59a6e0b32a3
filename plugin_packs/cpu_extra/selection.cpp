// The operators whose data decides how large their output is.
#include <numeric>

#include "kernels/cpu/basic/reduce.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::cpu_packs {
namespace {

// Without a branch on each flag, which could not be predicted.
Integers positions_of_true(const uint8_t* flags, int64_t count) {
  Integers positions(count - std::count(flags, flags + count, 0) + 1);
  size_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    positions[found] = i;
    found += flags[i] != 0 ? 1 : 0;
  }
  positions.pop_back();
  return positions;
}

// Output 0 becomes these slices of input 0.
void select_slices(const Call& call, const SelectionParam& param, const Integers& indices) {
  const Tensor x = call.input(0);
  const AxisSplit split = param.split(x);
  Integers dims = param.axis ? x.dims().to_vector() : Integers(1);
  dims[param.axis ? normalize_axis(*param.axis, x.rank()) : 0] = std::ssize(indices);

  cpu::gather_slices({split.outer, split.length, split.inner * element_bytes(x), indices.data(),
                      std::ssize(indices)},
                     x.raw(), call.allocate_output(0, dims).raw(), parallel_of(call));
}

struct NonZero : MovingPlugin<NonZero> {
  static void configure(const Setup& setup) { setup.reserve_workspace(setup.input(0).size()); }

  static void enqueue(const Call& call) {
    const Tensor x = call.input(0);
    cast_elements(call, x, ScalarType::kBool, call.workspace());
    Integers positions = positions_of_true(call.workspace<uint8_t>(), x.size());
    auto* row = call.allocate_output(0, {x.rank(), std::ssize(positions)}).data<int64_t>();

    // Each pass takes the outermost coordinate off the positions. They rise, so it seldom changes.
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t stride = x.strides()[axis];
      int64_t coordinate = 0;
      for (int64_t& position : positions) {
        if (const int64_t rest = position - coordinate * stride; rest < 0 || rest >= stride) {
          coordinate = stride == 1 ? position : position / stride;
        }
        position -= coordinate * stride;
        *row++ = coordinate;
      }
    }
  }
};

struct Compress : MovingPlugin<Compress, SelectionParam> {
  void enqueue(const Call& call) const {
    const Tensor condition = call.input(1);
    const Integers indices =
        positions_of_true(static_cast<const uint8_t*>(condition.raw()), condition.size());
    if (!indices.empty()) {
      checked_index(indices.back(), param().split(call.input(0)).length);
    }
    select_slices(call, param(), indices);
  }
};

class Unique : public ComputingPlugin<Unique, SelectionParam> {
 public:
  enum Output { kValues, kFirsts, kInverse, kCounts };

  void enqueue(const Call& call) const {
    const std::vector<Group> groups = find_groups(call.input(0));
    Integers firsts;
    Integers counts;
    for (const Group& group : groups) {
      for (size_t i = 0; call.has_output(kInverse) && i < group.size(); ++i) {
        call.output(kInverse).data<int64_t>()[group[i]] = std::ssize(firsts);
      }
      firsts.push_back(group.front());
      counts.push_back(std::ssize(group));
    }

    select_slices(call, param(), firsts);
    give(call, kFirsts, firsts);
    give(call, kCounts, counts);
  }

 private:
  // The indices of equal slices, rising.
  using Group = Integers;

  static void give(const Call& call, int output, const Integers& list) {
    if (call.has_output(output)) {
      std::copy(list.begin(), list.end(),
                call.allocate_output(output, {std::ssize(list)}).data<int64_t>());
    }
  }

  std::vector<Group> find_groups(const Tensor& x) const {
    const AxisSplit split = param().split(x);
    std::vector<uint64_t> ranks(x.size());
    cpu::list_ranks(scalar_type(x), x.raw(), x.size(), ranks.data());

    const auto precedes = [&](int64_t a, int64_t b) {
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        const uint64_t* of_a = ranks.data() + (outer * split.length + a) * split.inner;
        const uint64_t* of_b = ranks.data() + (outer * split.length + b) * split.inner;
        if (const auto [left, right] = std::mismatch(of_a, of_a + split.inner, of_b);
            left != of_a + split.inner) {
          return *left < *right;
        }
      }
      return false;
    };
    Integers order(split.length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), precedes);

    std::vector<Group> groups;
    for (const int64_t index : order) {
      if (groups.empty() || precedes(groups.back().front(), index)) {
        groups.emplace_back();
      }
      groups.back().push_back(index);
    }
    if (!param().sorted) {
      std::sort(groups.begin(), groups.end());
    }
    return groups;
  }
};

REGISTER_PLUGIN(NonZero, "", "NonZero");
REGISTER_PLUGIN(Compress, "", "Compress");
REGISTER_PLUGIN(Unique, "", "Unique");

}  // namespace
}  // namespace mini_infer::cpu_packs
