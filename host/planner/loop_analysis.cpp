// The body is drafted for the first turn's types. Each size that it returns changed is opened, and
// the body drafted again, until it returns what it takes. That draft then holds for every turn.
#include "host/planner/loop_analysis.h"

#include "host/planner/control_node.h"

namespace mini_infer {
namespace {

// A change may reach one more carried value with each draft. After this many, all sizes are opened.
constexpr int kPatientDrafts = 3;

// Each draft plans the loops inside it, so the work would grow exponentially with their depth. A
// loop with more levels than this inside it gets one draft.
constexpr int kMaxInnerLevels = 2;

int loop_levels(const Graph& graph) {
  int levels = 0;
  for (const Node& node : graph.nodes) {
    for (const auto& [role, body] : node.bodies) {
      levels = std::max(levels, loop_levels(*body) + (role == "body" ? 1 : 0));
    }
  }
  return levels;
}

template <class T>
void remove_at(std::vector<T>& items, size_t index) {
  if (index < items.size()) {
    items.erase(items.begin() + index);
  }
}

template <class T>
void move_to_end(std::vector<T>& items, size_t index) {
  std::rotate(items.begin() + index, items.begin() + index + 1, items.end());
}

// The one element of a trip count or a condition, if planning knows it.
std::optional<Dim> known_element(const ir::Value& value) {
  return value.elements && value.elements->size() == 1 ? std::optional(value.elements->front())
                                                       : std::nullopt;
}

class LoopAnalysis {
 public:
  LoopAnalysis(const Planning& planning, ir::Node& node, Control& control)
      : planning_(planning), node_(node), control_(control) {}

  std::vector<Outline> analyse() {
    is_loop() ? read_loop() : read_scan();
    capture_unchanged([&](size_t input, size_t output) {
      return body().inputs[input].name == body().outputs[output];
    });

    draft_body();
    const bool holds_for_every_turn = draft_->status().ok() && settle();
    control_.bodies.push_back(draft_->finish());
    if (!draft_->status().ok()) {
      return results_of_no_turns();
    }

    std::vector<Outline> results = settled_results();
    if (!holds_for_every_turn) {
      // A run will plan later turns for other types, so the first says nothing of the last.
      for (Outline& result : results) {
        result = Outline::anything(result.dtype);
      }
    }
    return results;
  }

 private:
  struct Carried {
    TensorInfo formal;  // As the body is told.
    Outline outline;    // The same, in the outer graph's sizes.
  };

  bool is_loop() const { return node_.op.type == "Loop"; }
  const Graph& body() const { return body_of(node_, "body"); }

  // Where a carried value stands. Before them, a Loop has a counter and a condition.
  size_t node_input(size_t index) const { return index + (is_loop() ? 2 : control_.is_batched); }
  size_t body_input(size_t index) const { return index + (is_loop() ? 2 : 0); }
  size_t body_output(size_t index) const { return index + (is_loop() ? 1 : 0); }

  void add_carried(const ir::Value& value, const std::vector<Dim>& dims) {
    carried_.push_back({writer_.describe(value, dims),
                        {value.dtype, value.boxed_type, {dims.begin(), dims.end()}}});
  }

  // Returns the number of outputs that are stacked.
  size_t check_body() const {
    const size_t captures = node_.inputs.size() - own_input_count(node_);
    const size_t inputs = body_input(carried_.size()) + slices_.size();
    const size_t outputs = body_output(carried_.size());
    require_count("the number of its body's inputs is", body().inputs.size() - captures, inputs,
                  inputs);
    require_count("the number of its body's outputs is", body().outputs.size(), outputs, SIZE_MAX);
    return body().outputs.size() - outputs;
  }

  void read_loop() {
    control_.kind = Control::Kind::kLoop;
    require_count("the number of its inputs is", own_input_count(node_), 2, SIZE_MAX);
    require_scalar(node_.inputs[0], DataType::kInt64);
    require_scalar(node_.inputs[1], DataType::kBool);

    for (int index = 2; index < own_input_count(node_); ++index) {
      const ir::Value& value = required_input(node_, index);
      add_carried(value, value.dims);
    }
    control_.stacked.resize(check_body());

    // Some exporters declare the counter and the condition with one axis.
    counters_ = {{.dtype = DataType::kInt64}, {.dtype = DataType::kBool}};
    for (size_t index = 0; index < counters_.size(); ++index) {
      counters_[index].shape.resize(body().inputs[index].shape.size() == 1 ? 1 : 0, int64_t{1});
    }
  }

  void read_scan() {
    control_.kind = Control::Kind::kScan;
    control_.is_batched = node_.version < 9;
    const int first = control_.is_batched ? 1 : 0;
    const int inputs = own_input_count(node_);

    const auto scanned = field_or<int64_t>(node_, "num_scan_inputs", 0);
    require_count("num_scan_inputs is", scanned, 1, std::max(inputs - first, 0));
    control_.scanned = read_axes(scanned, "scan_input_axes",
                                 control_.is_batched ? "directions" : "scan_input_directions");

    for (int index = first; index < inputs; ++index) {
      const ir::Value& value = required_input(node_, index);
      std::vector<Dim> dims = value.dims;
      if (control_.is_batched) {
        dims.erase(dims.begin() + checked_axis(0, dims.size()));
      }

      if (index < inputs - scanned) {
        add_carried(value, dims);
        continue;
      }
      int& axis = control_.scanned[slices_.size()].axis;
      axis = checked_axis(axis, dims.size());
      scanned_length_ = dims[axis];
      dims.erase(dims.begin() + axis);
      slices_.push_back(writer_.describe(value, dims));
    }
    control_.stacked = read_axes(check_body(), "scan_output_axes", "scan_output_directions");
  }

  std::vector<Control::Axis> read_axes(size_t count, const char* axes_name,
                                       const char* directions_name) const {
    const auto axes = field_or(node_, axes_name, std::vector<int64_t>(count));
    const auto directions = field_or(node_, directions_name, std::vector<int64_t>(count));
    if (axes.size() != count || directions.size() != count) {
      refuse("{} and {} must each have {} entries", axes_name, directions_name, count);
    }

    std::vector<Control::Axis> result(count);
    for (size_t index = 0; index < count; ++index) {
      const int64_t axis = std::clamp<int64_t>(axes[index], INT32_MIN, INT32_MAX);
      result[index] = {static_cast<int>(axis), directions[index] != 0};
    }
    return result;
  }

  void draft_body() {
    Signature signature = counters_;
    for (const Carried& carried : carried_) {
      signature.push_back(carried.formal);
    }
    signature.insert(signature.end(), slices_.begin(), slices_.end());

    control_.carried_count = static_cast<int>(carried_.size());
    draft_.emplace(*planning_.platform, node_, "body", std::move(signature), writer_);
  }

  // What a carried value may be, before or after the drafted turn.
  Outline after_turn(size_t index) const {
    return either(carried_[index].outline, draft_->results()[body_output(index)]);
  }

  bool keeps_types() const {
    for (size_t index = 0; index < carried_.size(); ++index) {
      const Outline after = after_turn(index);
      const Outline& before = carried_[index].outline;
      if (after.boxed_type != before.boxed_type || after.dims != before.dims) {
        return false;
      }
    }
    return true;
  }

  // Fails if a rank or a kind changes, which no signature can leave open.
  bool open_changed_sizes(bool open_all) {
    for (size_t index = 0; index < carried_.size(); ++index) {
      if (after_turn(index).is_anything()) {
        return false;
      }
    }

    for (size_t index = 0; index < carried_.size(); ++index) {
      auto& [formal, outline] = carried_[index];
      outline = after_turn(index);
      if (outline.boxed_type && (open_all || outline.boxed_type->rank == MI_LATE_RANK)) {
        outline.boxed_type->rank = MI_LATE_RANK;
        formal.has_rank = false;
        formal.shape.clear();
      }
      for (size_t axis = 0; axis < outline.dims.size(); ++axis) {
        if (open_all || !outline.dims[axis]) {
          outline.dims[axis].reset();
          formal.shape[axis] = "";
        }
      }
    }
    return true;
  }

  // Returns whether the draft that it ends with holds for every turn.
  bool settle() {
    if (loop_levels(body()) > kMaxInnerLevels) {
      return keeps_types();
    }

    bool has_captured = false;
    for (int drafts = 1;; ++drafts) {
      if (keeps_types()) {
        // Only now: a node may do nothing at the first turn's sizes, and something at a later
        // one's.
        if (std::exchange(has_captured, true) || !capture_unchanged([&](size_t in, size_t out) {
              return draft_->returns_unchanged(in, out);
            })) {
          return true;
        }
        draft_body();
        if (!draft_->status().ok()) {
          return false;
        }
        continue;
      }

      const std::vector<Carried> before = carried_;
      if (!open_changed_sizes(drafts >= kPatientDrafts)) {
        return false;
      }
      draft_body();

      // Some sizes must be known, such as the length of a shape. A run then plans for each.
      if (!draft_->status().ok()) {
        carried_ = before;
        draft_body();
        return false;
      }
    }
  }

  // The body then reads such a value from outside: as a weight that can be packed, if it is a
  // constant, and in any case without a copy at each turn. Returns whether there was one.
  bool capture_unchanged(const std::function<bool(size_t input, size_t output)>& is_unchanged) {
    std::vector<size_t> unchanged;
    for (size_t index = carried_.size(); index-- > 0 && !control_.is_batched;) {
      if (is_unchanged(body_input(index), body_output(index))) {
        unchanged.push_back(index);
      }
    }
    if (unchanged.empty()) {
      return false;
    }

    const auto changed_body = std::make_shared<Graph>(body());
    std::vector<ir::Value*> inputs = node_.inputs;
    for (const size_t index : unchanged) {
      if (index < node_.outputs.size() && node_.outputs[index] != nullptr) {
        planning_.graph.replace_uses(*node_.outputs[index], *inputs[node_input(index)]);
      }
      remove_at(node_.outputs, index);
      remove_at(carried_, index);
      remove_at(changed_body->outputs, body_output(index));
      move_to_end(changed_body->inputs, body_input(index));
      move_to_end(inputs, node_input(index));
    }

    const int64_t captures = std::ssize(inputs) - own_input_count(node_) + std::ssize(unchanged);
    set_field(node_.fields, kCaptureCount, captures);
    planning_.graph.set_inputs(node_, std::move(inputs));
    node_.bodies["body"] = changed_body;
    return true;
  }

  // Whether a Loop's condition, if it has one, is true at the start.
  bool starts_true() const {
    return node_.inputs[1] == nullptr || known_element(*node_.inputs[1]) == number(1);
  }

  std::optional<Dim> turn_count() const {
    if (!is_loop()) {
      return scanned_length_;
    }
    const bool stays_true =
        draft_->returns_unchanged(1, 0) || known_element(draft_->result(0)) == number(1);
    const std::optional<Dim> count =
        node_.inputs[0] != nullptr ? known_element(*node_.inputs[0]) : std::nullopt;
    if (!starts_true() || !stays_true || !count || bounds(*count).highest > limits::kOpenSize) {
      return std::nullopt;
    }
    return apply(MI_DIM_MAX, *count, number(0));
  }

  std::vector<Outline> settled_results() const {
    std::vector<Outline> results;
    while (results.size() < carried_.size()) {
      results.push_back(after_turn(results.size()));
    }

    for (const Control::Axis& stacked : control_.stacked) {
      Outline& result = results.emplace_back(draft_->results()[body_output(results.size())]);
      if (result.kind() != ValueKind::kTensor) {
        refuse("its body's output '{}' is stacked, so it must be a tensor",
               body().outputs[body_output(results.size() - 1)]);
      }
      if (!result.boxed_type) {
        const int axis = checked_axis(stacked.axis, result.dims.size() + 1);
        result.dims.insert(result.dims.begin() + axis, turn_count());
      }
    }

    for (Outline& result : results) {
      if (control_.is_batched && !result.boxed_type) {
        result.dims.insert(result.dims.begin(), node_.inputs[node_input(0)]->dims[0]);
      }
    }
    return results;
  }

  bool may_take_no_turn() const {
    if (!is_loop() || !starts_true()) {
      return is_loop();
    }
    const ir::Value* count = node_.inputs[0];
    return count != nullptr && bounds(known_element(*count).value_or(number(0))).lowest <= 0;
  }

  // The body does not fit the first turn, so the only run that can succeed takes none.
  std::vector<Outline> results_of_no_turns() const {
    if (!may_take_no_turn()) {
      draft_->status().check();
    }

    std::vector<Outline> results;
    results.reserve(carried_.size());
    for (const Carried& carried : carried_) {
      results.push_back(carried.outline);
    }
    results.resize(results.size() + control_.stacked.size(),
                   Outline::anything(DataType::kUndefined));
    return results;
  }

  const Planning& planning_;
  ir::Node& node_;
  Control& control_;
  SignatureWriter writer_;

  // The body's own inputs, in their order.
  Signature counters_;
  std::vector<Carried> carried_;
  Signature slices_;

  std::optional<Dim> scanned_length_;
  std::optional<BodyDraft> draft_;
};

}  // namespace

std::vector<Outline> analyse_loop(const Planning& planning, ir::Node& node, Control& control) {
  return LoopAnalysis(planning, node, control).analyse();
}

}  // namespace mini_infer
