// What one call of a rewrite proposes. The graph does not change until commit.
#pragma once

#include "host/planner/planning.h"
#include "host/registry/host_table.h"

namespace mini_infer {

class Patch : public mi_patch {
 public:
  Patch(const Planning& planning, const Rewrite& rewrite, const ir::Node& anchor)
      : planning_(planning), rewrite_(rewrite), anchor_(anchor) {}
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;
  ~Patch() override;

  const mi_node* add_node(const mi_node_spec& spec) override;
  const mi_value* add_constant(mi_dtype dtype, int rank, const int64_t* dims, void** data) override;
  const mi_value* add_input(mi_dtype dtype, int rank, const int64_t* dims, void** data) override;
  const mi_value* add_shape(int count, const mi_dim* elements) override;
  const mi_node* add_quantized(const mi_node* original, const mi_value* const* inputs,
                               const mi_quantization* const* quantizations) override;
  void replace(const mi_value* value, const mi_value* replacement) override;

  // Checks the patch and applies it. Returns whether the graph has changed.
  bool commit();

 private:
  struct Replacement {
    ir::Value* old_value;
    ir::Value* new_value;
  };

  ir::Value& add_value();
  void read_filled_constants();
  void inherit_late_dims(ir::Node& node);

  void drop_unused_nodes();
  std::vector<ir::Node*> find_swallowed_nodes() const;
  void inherit_settings(const std::vector<ir::Node*>& swallowed);
  int64_t first_reader_order() const;

  std::optional<std::string> objection(const std::vector<ir::Node*>& swallowed) const;
  bool makes_cycle() const;
  const Pack* protecting_pack(const ir::Node& node) const;

  void hand_down_sources(std::vector<ir::Node*> swallowed);
  void apply();

  const Planning& planning_;
  const Rewrite& rewrite_;
  const ir::Node& anchor_;

  std::vector<ir::Node*> nodes_;  // Each after those that it reads.
  std::vector<ir::Value*> values_;
  std::vector<ir::Value*> unread_constants_;
  std::vector<Guard> guards_;
  std::vector<Replacement> replacements_;
  size_t inherited_dims_ = 0;  // So many of the anchor's late dims have passed to new nodes.
};

}  // namespace mini_infer
