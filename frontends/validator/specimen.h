// A probe as a node that a pack has taken at one precision, with its data in each format.
#pragma once

#include "frontends/validator/environment.h"
#include "frontends/validator/probe.h"
#include "frontends/validator/results.h"
#include "host/planner/solo_call.h"

namespace mini_infer::validator {

class Specimen {
 public:
  struct Settings {
    Precision precision = Precision::kFp32;
    bool open_batch = false;     // The first input's first size is a symbol.
    const Pack* pack = nullptr;  // By default the one that is checked.
  };

  // Null if the shape rule refuses the node, or the pack declines it.
  static std::unique_ptr<Specimen> make(const Environment& environment, Probe probe,
                                        const Settings& settings);

  const Planning& planning() const { return planning_; }
  const Probe& probe() const { return probe_; }
  const ir::Node& node() const { return node_; }
  const std::vector<Format>& formats() const { return formats_; }

  // The first of those with the widest floats.
  const Format& finest_format() const;

  bool is_on_device() const { return creator_->device != "cpu"; }

  // Whether equal inputs must give equal results.
  bool is_repeatable() const;

  // In elements, of those whose size is known.
  int64_t largest_output() const;

  // Not yet initialised.
  Plugin new_plugin() const;

  // The inputs, with their data in host memory, and then the outputs. A size that is open is -1.
  std::vector<Operand> operands(const Format& format) const;

  // The outputs' shapes when the open size is this one.
  std::vector<Shape> output_shapes_at(int64_t batch) const;

  // Brings outputs in host memory back to the model's types and the linear layout.
  Results decode(const std::vector<Operand>& outputs) const;

 private:
  Specimen(const Environment& environment, Probe probe, const Settings& settings);

  void add_inputs(bool open_batch);
  bool infer_outputs();
  void find_formats(const Pack& pack);
  Operand convert(Operand operand, Representation to) const;

  Probe probe_;
  ir::Graph graph_;
  WeightStore weights_;
  Planning planning_;
  ir::Node& node_;
  const Creator* creator_ = nullptr;
  std::vector<Format> formats_;
};

// "float16 channels_last to float16 linear"
std::string label_of(const Format& format);

}  // namespace mini_infer::validator
