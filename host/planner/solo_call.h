// Runs one plugin while the plan is built: to fold a node, convert a constant or time a tactic.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

struct Operand {
  Representation representation;  // Its type is undefined where the node leaves one out.
  Shape shape;                    // -1 where a dim is not known.
  Storage storage;

  bool is_present() const { return representation.dtype != DataType::kUndefined; }
  bool is_sized() const { return std::find(shape.begin(), shape.end(), -1) == shape.end(); }
  size_t bytes() const { return representation.layout->byte_size(representation.dtype, shape); }
};

class SoloCall {
 public:
  // The operands are the node's inputs, then its outputs.
  SoloCall(const Planning& planning, const ir::Node& node, Plugin& plugin,
           std::vector<Operand> operands, std::string tactic = "");
  SoloCall(const SoloCall&) = delete;
  SoloCall& operator=(const SoloCall&) = delete;
  ~SoloCall();

  std::vector<std::string> tactics() const { return plugin_.tactics(call_); }
  void initialize(std::string_view saved_state = {});

  // Also allocates the outputs and the workspace.
  void configure();
  void enqueue() { plugin_.enqueue(configuration_, call_); }

  // All three, and waits. Returns the outputs, whose strings last as long as this call.
  std::vector<Operand> run();

 private:
  std::vector<const mi_tensor*> make_views();
  void allocate_output(size_t port);

  const Planning& planning_;
  const ir::Node& node_;
  Plugin& plugin_;
  std::vector<Operand> operands_;
  std::string tactic_;
  std::vector<TensorView> views_;
  StringPool strings_;
  Invocation call_;
  Storage workspace_;
  Plugin::Configuration configuration_;
};

}  // namespace mini_infer
