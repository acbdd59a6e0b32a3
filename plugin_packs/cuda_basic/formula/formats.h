#pragma once

#include "plugin_packs/common/cuda/tensors.h"
#include "plugin_packs/cuda_basic/formula/scheduler.h"

namespace mini_infer::cuda_packs::formula {

// Which of a node's inputs are the expression's, which leave out numbers, and which lists its
// sizes.
struct Ports {
  std::vector<int> inputs;
  std::optional<int> sizes;
};

// A formula can read and write either layout and any float type. These are the ways worth offering.
void add_formats(Formats& formats, const Scheduler& scheduler, const Ports& ports);

}  // namespace mini_infer::cuda_packs::formula
