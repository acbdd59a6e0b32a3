// Formats: the types, layouts and memory in which a plugin takes and gives its tensors.
#pragma once

#include <deque>

#include "mini_infer/sdk/graph.h"

namespace mini_infer::sdk {

// Each setter ignores an input or output that the node leaves out.
class Format {
 public:
  // Every tensor is linear. Those of the model's type `from` have the type `to`.
  Format(Node node, DataType from, DataType to) : node_(node) {
    for (int port = 0; port < node.input_count() + node.output_count(); ++port) {
      const DataType dtype = value(port) ? value(port).dtype() : DataType::kUndefined;
      dtypes_.push_back(static_cast<mi_dtype>(dtype == from ? to : dtype));
    }
    layouts_.resize(dtypes_.size(), kLinear);
    flags_.resize(dtypes_.size());
  }

  // Gives a layout to every tensor of this rank.
  Format& layout(const char* name, int rank) {
    for (size_t port = 0; port < layouts_.size(); ++port) {
      const Value tensor = value(static_cast<int>(port));
      if (tensor && tensor.rank() == rank) {
        layouts_[port] = name;
      }
    }
    return *this;
  }

  template <class LayoutOrType>
  Format& input(int index, LayoutOrType setting) {
    if (node_.input(index)) {
      set(index, setting);
    }
    return *this;
  }

  template <class LayoutOrType>
  Format& output(int index, LayoutOrType setting) {
    if (node_.output(index)) {
      set(node_.input_count() + index, setting);
    }
    return *this;
  }

  // The input stays in host memory, linear and of the model's type.
  Format& on_host(int index) { return as_in_model(index, MI_PORT_HOST); }

  // If the input is a constant, the plugin reads it only through Setup::original and Setup::pack.
  Format& packed(int index) {
    return node_.input(index).is_constant() ? as_in_model(index, MI_PORT_PACKED) : *this;
  }

  // The slowdown against the best format, in passes over the node's tensors.
  Format& cost(float passes) {
    cost_ = passes;
    return *this;
  }

  mi_format raw() const {
    return {sizeof(mi_format), cost_, dtypes_.data(), layouts_.data(), flags_.data()};
  }

 private:
  Value value(int port) const {
    const int inputs = node_.input_count();
    return port < inputs ? node_.input(port) : node_.output(port - inputs);
  }

  void set(int port, const char* layout) { layouts_[port] = layout; }
  void set(int port, DataType dtype) { dtypes_[port] = static_cast<mi_dtype>(dtype); }

  Format& as_in_model(int index, uint32_t flag) {
    if (node_.input(index)) {
      set(index, kLinear);
      set(index, node_.input(index).dtype());
      flags_[index] = flag;
    }
    return *this;
  }

  Node node_;
  float cost_ = 0;
  std::vector<mi_dtype> dtypes_;
  std::vector<const char*> layouts_;
  std::vector<uint32_t> flags_;
};

// The formats of one node for one of the plugin's types.
class Formats {
 public:
  Formats(Node node, Value typed, DataType dtype) : node_(node), typed_(typed), dtype_(dtype) {}

  Node node() const { return node_; }

  // What the typed tensor, and every other of the same type in the model, is stored as.
  DataType dtype() const { return dtype_; }

  // Adds a format in which every tensor of the first output's rank has this layout. The host
  // passes over one that has channels_last or chw4 below rank 3.
  Format& add(const char* layout = kLinear) {
    const Value first = node_.output(0) ? node_.output(0) : typed_;
    return formats_.emplace_back(node_, typed_.dtype(), dtype_).layout(layout, first.rank());
  }

  void submit(mi_format_list* list) const {
    for (const Format& format : formats_) {
      const mi_format raw = format.raw();
      detail::check(detail::host->plugin->add_format(list, &raw));
    }
  }

 private:
  Node node_;
  Value typed_;
  DataType dtype_;
  std::deque<Format> formats_;
};

}  // namespace mini_infer::sdk
