// Schemas: an operator's inputs, its fields, and its rule for types and shapes.
#pragma once

#include <functional>

#include "mini_infer/sdk/graph.h"
#include "mini_infer/sdk/pack.h"

namespace mini_infer::sdk {

inline constexpr int kUnbounded = MI_UNBOUNDED;
inline constexpr int kLateRank = MI_LATE_RANK;

// The node that a shape rule works on, and where it puts its results.
class ShapeContext : public Node {
 public:
  ShapeContext(const mi_node* node, mi_inference* inference) : Node(node), inference_(inference) {}

  void set_output(int index, DataType dtype, const Shape& shape) {
    store(index, dtype, shape, nullptr);
  }

  // The same type and shape as another value.
  void set_output(int index, Value like) { set_output(index, like.dtype(), like.shape()); }

  // For a small integer or bool output whose elements are known: the node then never runs.
  void set_output(int index, DataType dtype, const Shape& shape, const std::vector<Dim>& elements) {
    require(product(shape).is(static_cast<int64_t>(elements.size())),
            "the shape rule gave the wrong number of elements");
    store(index, dtype, shape, detail::raw_dims(elements).data());
  }

  template <class... Parts>
  void require(bool condition, const Parts&... message) const {
    sdk::require(condition, message...);
  }

  // Checked now where possible, and otherwise by each run at new sizes. The host adds both sides'
  // values to the message.
  template <class... Parts>
  void require(const Condition& condition, const Parts&... message) const {
    if (!condition.a.is(condition.b)) {
      detail::check(api().require(inference_, condition.relation, condition.a.raw(),
                                  condition.b.raw(), concat(message...).c_str()));
    }
  }

  void require_same_shape(const Shape& a, const Shape& b, const char* message) const {
    require(a.size() == b.size(), message, " (ranks ", a.size(), " and ", b.size(), ")");
    for (size_t axis = 0; axis < a.size(); ++axis) {
      require(a[axis] == b[axis], message);
    }
  }

  // Requires that a is b or 1.
  void require_broadcasts_to(Dim a, Dim b, const char* message) const {
    require(Condition{MI_BROADCASTS_TO, a, b}, message);
  }

  // NumPy's rule.
  Shape broadcast(const Shape& a, const Shape& b) const {
    Shape result = a.size() >= b.size() ? a : b;
    for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
      const Dim left = a[a.size() - back];
      const Dim right = b[b.size() - back];
      const Dim both = Dim::apply(MI_DIM_BROADCAST, left, right);
      require_broadcasts_to(left, both, "the shapes do not broadcast");
      require_broadcasts_to(right, both, "the shapes do not broadcast");
      result[result.size() - back] = both;
    }
    return result;
  }

  // An input's contents, for a rule that depends on them. Where they are unknown, give the output
  // late dims: the rule then runs again, with the contents, just before the node does.
  std::optional<Tensor> contents(int index) const {
    if (input(index).is_constant()) {
      return input(index).constant();
    }
    api().need_contents(inference_, index);
    return std::nullopt;
  }

  // The same for an integer input, whose elements may be expressions.
  std::optional<std::vector<Dim>> integer_contents(int index) const {
    if (auto elements = input(index).elements()) {
      return elements;
    }
    if (const auto tensor = contents(index)) {
      const std::vector<int64_t> integers = tensor->to_vector<int64_t>();
      return std::vector<Dim>(integers.begin(), integers.end());
    }
    return std::nullopt;
  }

  // A size that the data decides. Use it as a whole dim of an output.
  Dim late_dim() { return Dim(api().late_dim(inference_)); }

  Shape late_shape(size_t rank) {
    Shape shape(rank);
    for (Dim& dim : shape) {
      dim = late_dim();
    }
    return shape;
  }

  // For an output whose very rank only a run will tell. The rule then runs again, as for late_dim.
  void set_late_rank(int index, DataType dtype) {
    detail::check(api().set_output(inference_, index, static_cast<mi_dtype>(dtype), kLateRank,
                                   nullptr, nullptr));
  }

  // The result may outgrow a 16-bit float, so the node runs in float32 at every precision.
  void keep_range() { api().keep_range(inference_); }

  // For the profiler's GFLOP/s: each element of the result sums `depth` products.
  void set_multiply_adds(Shape result, Dim depth) const {
    result.insert(result.end(), {depth, 2});
    detail::check(api().set_operations(inference_, static_cast<int32_t>(result.size()),
                                       detail::raw_dims(result).data()));
  }

  mi_inference* raw_inference() const { return inference_; }

 private:
  static const mi_inference_api& api() { return *detail::host->inference; }

  void store(int index, DataType dtype, const Shape& shape, const mi_dim* elements) {
    detail::check(api().set_output(inference_, index, static_cast<mi_dtype>(dtype),
                                   static_cast<int32_t>(shape.size()),
                                   detail::raw_dims(shape).data(), elements));
  }

  mi_inference* inference_;
};

// By default an operator has one input and one output, in every version of its domain.
class Schema : public Registration {
 public:
  Schema(const char* domain, const char* op_type) {
    schema_.struct_size = sizeof(schema_);
    schema_.domain = domain;
    schema_.op_type = op_type;
    schema_.user = this;
    schema_.infer = [](void* user, const mi_node* node, mi_inference* inference) {
      return detail::guarded([&] {
        ShapeContext context(node, inference);
        static_cast<Schema*>(user)->rule_(context);
      });
    };
    versions(1).inputs(1).outputs(1);
  }

  Schema& rule(void (*infer)(ShapeContext&)) {
    rule_ = infer;
    return *this;
  }

  // The Param's members become the operator's fields.
  template <class Param>
  Schema& rule(void (*infer)(ShapeContext&, const Param&)) {
    rule_ = [infer](ShapeContext& context) { infer(context, context.param<Param>()); };
    return fields<Param>();
  }

  // For fields that the rule itself does not read.
  template <class Param>
  Schema& fields() {
    const auto defaults = std::make_shared<Param>();
    fields_ = Fields();
    defaults->fields(fields_);
    defaults_ = defaults;
    return *this;
  }

  Schema& versions(int first, int last = kUnbounded) {
    schema_.first_version = first;
    schema_.last_version = last;
    return *this;
  }

  Schema& inputs(int fewest, int most) {
    schema_.min_inputs = fewest;
    schema_.max_inputs = most;
    return *this;
  }

  Schema& outputs(int fewest, int most) {
    schema_.min_outputs = fewest;
    schema_.max_outputs = most;
    return *this;
  }

  Schema& inputs(int count) { return inputs(count, count); }
  Schema& outputs(int count) { return outputs(count, count); }

  // See MI_SCHEMA_RANDOM and its fellows.
  Schema& random() { return flag(MI_SCHEMA_RANDOM); }
  Schema& carries_range() { return flag(MI_SCHEMA_CARRIES_RANGE); }
  Schema& folds_late() { return flag(MI_SCHEMA_FOLDS_LATE); }
  Schema& never_runs() { return flag(MI_SCHEMA_NEVER_RUNS); }
  Schema& containers() { return flag(MI_SCHEMA_CONTAINERS); }

  // Asks for opt-in types: see abi/ext/types.h.
  Schema& accepts(const std::vector<DataType>& types) {
    add_accepted(types);
    return *this;
  }

  void submit(mi_registrar* registrar) override {
    const std::vector<const mi_field*> list = fields_.list();
    mi_schema schema = schema_;
    schema.fields = list.data();
    schema.field_count = static_cast<int32_t>(list.size());
    detail::check(detail::host->register_schema(registrar, &schema));
  }

 protected:
  const mi_schema& raw() const { return schema_; }

 private:
  Schema& flag(uint32_t bit) {
    schema_.flags |= bit;
    return *this;
  }

  mi_schema schema_{};
  std::function<void(ShapeContext&)> rule_;
  Fields fields_;
  std::shared_ptr<void> defaults_;  // What fields_ points into.
};

// The rule is void(ShapeContext&) or void(ShapeContext&, const Param&).
template <class Rule>
Schema& add_schema(const char* domain, const char* op_type, Rule* rule) {
  return detail::add_registration<Schema>(domain, op_type).rule(rule);
}

}  // namespace mini_infer::sdk

// REGISTER_SCHEMA("", "Conv", infer_conv).inputs(2, 3);
#define REGISTER_SCHEMA(domain, op_type, ...) \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::add_schema(domain, op_type, __VA_ARGS__)
