// What the planner hands to the runtime. It never changes, and its sizes are still symbolic.
#pragma once

#include "host/planner/control.h"
#include "host/planner/size_names.h"
#include "host/planner/sized_tactics.h"
#include "host/registry/plugin.h"
#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer {

inline constexpr int kNoSlot = -1;

// One representation of one value.
struct Slot {
  enum class Kind {
    kInput,
    kConstant,
    kPacked,    // A constant that its plugin keeps; it has no data.
    kElements,  // Computed from the shapes alone.
    kActivation,
  };

  Kind kind = Kind::kActivation;
  std::string name;
  Representation representation;
  std::vector<Dim> dims;
  std::optional<ir::BoxedType> boxed_type;

  int input = -1;
  Storage constant;
  std::vector<Dim> elements;
};

// What it takes to run a shape rule again, once the data that it waits for exists.
struct LateRule {
  struct Input {
    std::string name;
    DataType dtype = DataType::kUndefined;  // Undefined where one is left out.
    std::vector<Dim> dims;
    std::optional<ir::BoxedType> boxed_type;
    int contents = kNoSlot;  // Linear, in host memory.
  };

  ir::Node node;  // Without its inputs and outputs.
  std::vector<Input> inputs;
};

struct Step {
  StepInfo::Kind kind = StepInfo::Kind::kOperator;
  std::optional<Plugin> plugin;  // None for a copy, and for control flow, which is late.
  std::vector<int> inputs;
  std::vector<int> outputs;
  Precision precision = Precision::kFp32;
  std::string tactic;
  SizedTactics sized_tactics;  // If its plugin takes a tactic for each shape.
  Quantizations quantizations;
  std::unique_ptr<LateRule> late;

  std::string description;  // For messages.
  std::vector<std::string> sources;
  std::vector<Dim> operations;  // As in its node.

  bool recordable = false;
  bool waits_for_device = false;  // It touches host memory that queued work may still be using.
};

// Steps whose shapes are all known when the first of them starts. A step whose outputs' sizes
// depend on data is a segment by itself; most plans have only one segment.
struct Segment {
  static constexpr int kOutside = -1;

  // A slot that the segment touches. The steps are counted from the segment's first.
  struct Use {
    int slot = kNoSlot;
    int producer = kOutside;
    int last_step = 0;  // Past the end, if it is read after the segment.
  };

  int first_step = 0;
  int step_count = 0;
  bool is_late = false;
  std::vector<Use> uses;
  std::vector<std::vector<int>> ports;  // For each step, its inputs' and outputs' places in `uses`.
  std::vector<Guard> guards;
  std::vector<int> symbols;  // Those on which its shapes and guards depend.
};

// As its base, the packs and the device outlast all that needs them.
struct Program : Platform {
  explicit Program(const Platform& platform)
      : Platform(platform), weights(std::make_unique<WeightStore>(backend, weight_memory)) {}

  std::unique_ptr<WeightStore> weights;
  std::shared_ptr<const DimPool> dims;

  std::vector<TensorInfo> inputs;
  std::vector<std::vector<Dim>> input_dims;  // Each is a number or a symbol.
  std::vector<TensorInfo> outputs;
  std::vector<int> output_slots;

  // Axes that share a symbol, and for a whole model that has any, the way out if they differ.
  struct InputAxis {
    size_t input;
    size_t axis;
  };
  std::vector<std::pair<InputAxis, InputAxis>> equal_input_axes;
  std::unique_ptr<Replanner> replanner;

  using Places = std::map<std::string, size_t, std::less<>>;
  Places input_places;
  Places output_places;

  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Segment> segments;

  size_t weight_bytes() const;
};

TensorInfo describe_tensor(std::string name, DataType dtype, const std::vector<Dim>& dims,
                           const std::optional<ir::BoxedType>& boxed_type);

}  // namespace mini_infer
