// The scales and zero points of a quantised node's tensors.
#pragma once

#include <memory>
#include <vector>

#include "mini_infer/abi/base.h"

namespace mini_infer {

class Quantizations {
 public:
  // Copies a pack's, or with null adds a port that has none.
  void add_port(const mi_quantization* quantization);

  bool empty() const { return ports_.empty(); }
  size_t size() const { return ports_.size(); }

  // The inputs come first, then the outputs.
  const mi_quantization* at_port(size_t port) const {
    return port < ports_.size() && ports_[port] ? &ports_[port]->view : nullptr;
  }

 private:
  struct Stored {
    mi_quantization view;
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
  };

  std::vector<std::shared_ptr<const Stored>> ports_;
};

}  // namespace mini_infer
