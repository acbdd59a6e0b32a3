// LinearAttention: each head keeps a [key, value] matrix, which every step decays, writes and
// reads.
#include <cmath>

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

struct LinearAttentionParam {
  int64_t q_num_heads = 1;
  int64_t kv_num_heads = 1;
  int64_t v_num_heads = 0;
  int64_t chunk_size = 64;  // Only a hint.
  float scale = 0;
  std::string update_rule = "gated_delta";

  void fields(Fields& field) {
    field.required("q_num_heads", q_num_heads);
    field.required("kv_num_heads", kv_num_heads);
    field("v_num_heads", v_num_heads);
    field("chunk_size", chunk_size);
    field("scale", scale);
    field("update_rule", update_rule);
  }

  int64_t state_heads() const { return v_num_heads > 0 ? v_num_heads : kv_num_heads; }
  int64_t output_heads() const { return v_num_heads > 0 ? v_num_heads : q_num_heads; }
};

void add_multiple(float* target, const float* source, float factor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    target[i] += factor * source[i];
  }
}

class LinearAttention : public ComputingPlugin<LinearAttention, LinearAttentionParam> {
 public:
  enum Input { kQuery, kKey, kValue, kPastState, kDecay, kBeta };
  enum Output { kResult, kPresentState, kAllStates };

  static void infer_output_shapes(ShapeContext& node, const LinearAttentionParam& param) {
    check_fields(node, param);
    const DataType dtype = common_type(node, TypeClass::kFloat, kQuery, kPastState);
    for (const int input : {kQuery, kValue, kDecay, kBeta}) {
      require_type(node, input, TypeClass::kFloat);
      require_rank(node, input, 3);
    }

    const Dim batch = node.input(kQuery).dim(0);
    const Dim steps = node.input(kQuery).dim(1);
    const Dim heads = param.state_heads();
    const Dim key_size = node.input(kQuery).dim(2) / param.q_num_heads;
    const Dim value_size = node.input(kValue).dim(2) / heads;
    require_shape(node, kQuery, {batch, steps, key_size * param.q_num_heads});
    require_shape(node, kKey, {batch, steps, key_size * param.kv_num_heads});
    require_shape(node, kValue, {batch, steps, value_size * heads});
    require_shape(node, kPastState, {batch, heads, key_size, value_size});

    if (const Value decay = node.input(kDecay)) {
      require_shape(node, kDecay, {batch, steps, decay.dim(2) / heads * heads});
      node.require_broadcasts_to(decay.dim(2) / heads, key_size,
                                 "decay needs an element for each head, or for each of its keys");
    }
    if (const Value beta = node.input(kBeta)) {
      require_shape(node, kBeta, {batch, steps, beta.dim(2)});
      node.require_broadcasts_to(beta.dim(2), heads,
                                 "beta needs one element, or one for each head");
    }

    const DataType state_type = node.input(kPastState) ? node.input(kPastState).dtype() : dtype;
    node.set_output(kResult, dtype, {batch, steps, value_size * param.output_heads()});
    node.set_output(kPresentState, state_type, {batch, heads, key_size, value_size});
    node.set_output(kAllStates, state_type, {batch, steps, heads, key_size, value_size});
  }

  static bool accept(Node node) {
    return has_one_computed_type(node) && computed_type(node.input(0)) == ScalarType::kFloat32;
  }

  struct Sizes {
    int64_t steps;
    int64_t key;
    int64_t value;

    int64_t state() const { return key * value; }
  };

  Sizes configure(const Setup& setup) const {
    const Sizes sizes{setup.input(kQuery).dim(1), setup.input(kQuery).dim(2) / param().q_num_heads,
                      setup.input(kValue).dim(2) / param().state_heads()};
    setup.reserve_workspace(setup.thread_count() * (sizes.state() + sizes.value) * sizeof(float));
    return sizes;
  }

  void enqueue(const Call& call, const Sizes& sizes) const {
    const int64_t heads = param().state_heads();
    call.parallel_for(call.input(kQuery).dim(0) * heads, [&](int64_t task, int worker) {
      float* state = call.workspace<float>() + worker * (sizes.state() + sizes.value);
      std::fill_n(state, sizes.state(), 0);
      if (const auto* past = optional_input<float>(call, kPastState)) {
        std::copy_n(past + task * sizes.state(), sizes.state(), state);
      }

      for (int64_t step = 0; step < sizes.steps; ++step) {
        const int64_t token = task / heads * sizes.steps + step;
        write(call, sizes, token, task % heads, state);
        read(call, sizes, token, task % heads, state);
        save(call, kAllStates, sizes, token * heads + task % heads, state);
      }
      save(call, kPresentState, sizes, task, state);
    });
  }

 private:
  static void check_fields(Node node, const LinearAttentionParam& param) {
    const int rule =
        choice("update_rule", param.update_rule, {"linear", "gated", "delta", "gated_delta"});
    require(static_cast<bool>(node.input(kDecay)) == (rule % 2 == 1) &&
                static_cast<bool>(node.input(kBeta)) == (rule >= 2),
            "decay goes with the gated rules only, and beta with the delta rules");
    require(param.q_num_heads > 0 && param.kv_num_heads > 0 &&
                param.q_num_heads % param.kv_num_heads == 0,
            "q_num_heads must be a positive multiple of kv_num_heads");
    require(param.v_num_heads == 0 ||
                (param.v_num_heads > 0 && param.q_num_heads == param.kv_num_heads &&
                 param.v_num_heads % param.kv_num_heads == 0),
            "v_num_heads must be a multiple of kv_num_heads, and that equal to q_num_heads");
  }

  // A token's part of an input for one of `heads` heads, which may share `parts` parts.
  static const float* part(const Call& call, int input, int64_t token, int64_t head, int64_t heads,
                           int64_t parts) {
    const Tensor tensor = call.input(input);
    return tensor.data<float>() +
           (token * parts + head / (heads / parts)) * (tensor.dim(2) / parts);
  }

  void write(const Call& call, const Sizes& sizes, int64_t token, int64_t head,
             float* state) const {
    const int64_t heads = param().state_heads();
    if (call.has_input(kDecay)) {
      const float* decay = part(call, kDecay, token, head, heads, heads);
      const bool for_each_key = call.input(kDecay).dim(2) != heads;
      for (int64_t k = 0; k < sizes.key; ++k) {
        float* row = state + k * sizes.value;
        const float kept = std::exp(decay[for_each_key ? k : 0]);
#pragma omp simd
        for (int64_t i = 0; i < sizes.value; ++i) {
          row[i] *= kept;
        }
      }
    }

    const float* key = part(call, kKey, token, head, heads, param().kv_num_heads);
    float* value = state + sizes.state();
    std::copy_n(part(call, kValue, token, head, heads, heads), sizes.value, value);

    float strength = 1;
    if (call.has_input(kBeta)) {
      strength = *part(call, kBeta, token, head, heads, call.input(kBeta).dim(2));
      for (int64_t k = 0; k < sizes.key; ++k) {
        add_multiple(value, state + k * sizes.value, -key[k], sizes.value);
      }
    }
    for (int64_t k = 0; k < sizes.key; ++k) {
      add_multiple(state + k * sizes.value, value, strength * key[k], sizes.value);
    }
  }

  void read(const Call& call, const Sizes& sizes, int64_t token, int64_t head,
            const float* state) const {
    const float scale =
        param().scale != 0 ? param().scale : 1 / std::sqrt(static_cast<float>(sizes.key));
    const int64_t readers = param().output_heads();
    const int64_t group = readers / param().state_heads();

    for (int64_t reader = head * group; reader < (head + 1) * group; ++reader) {
      const float* query = part(call, kQuery, token, reader, readers, param().q_num_heads);
      float* result = call.output(kResult).data<float>() + (token * readers + reader) * sizes.value;
      std::fill_n(result, sizes.value, 0);
      for (int64_t k = 0; k < sizes.key; ++k) {
        add_multiple(result, state + k * sizes.value, scale * query[k], sizes.value);
      }
    }
  }

  static void save(const Call& call, int output, const Sizes& sizes, int64_t slot,
                   const float* state) {
    if (auto* target = optional_output<float>(call, output)) {
      std::copy_n(state, sizes.state(), target + slot * sizes.state());
    }
  }
};

REGISTER_PLUGIN(LinearAttention, "", "LinearAttention").versions(27).inputs(3, 6).outputs(1, 3);

}  // namespace
}  // namespace mini_infer::cpu_packs
