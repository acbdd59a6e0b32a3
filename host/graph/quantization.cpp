#include "host/graph/quantization.h"

#include "host/core/abi_bridge.h"

namespace mini_infer {

void Quantizations::add_port(const mi_quantization* quantization) {
  if (quantization == nullptr) {
    ports_.emplace_back();
    return;
  }

  const auto stored = std::make_shared<Stored>(Stored{read_struct(quantization)});
  mi_quantization& view = stored->view;
  if (view.count < 1 || view.scales == nullptr || view.zero_points == nullptr) {
    refuse("a quantization has no scales or no zero points");
  }

  stored->scales.assign(view.scales, view.scales + view.count);
  stored->zero_points.assign(view.zero_points, view.zero_points + view.count);
  view.struct_size = sizeof(view);
  view.scales = stored->scales.data();
  view.zero_points = stored->zero_points.data();
  ports_.push_back(stored);
}

}  // namespace mini_infer
