// The data that a segment's shapes alone decide: small tensors of sizes, and live lengths. Their
// addresses never change, so a recording that reads them on the device serves any of their values.
#pragma once

#include "host/runtime/segment_shapes.h"

namespace mini_infer {

class ShapeData {
 public:
  ShapeData(Frame& frame, const Segment& segment, const SegmentShapes& shapes);

  // Writes the values for the frame's symbols, and queues their upload.
  void update(Evaluator& evaluate);

  // Of a tensor whose address the plan or this object decides. Null for any other.
  void* fixed_address(int use) const { return addresses_[use]; }

  // For one of SegmentShapes::growths.
  const int64_t* live_length(size_t growth) const { return live_lengths_[growth]; }

 private:
  struct Item {
    DataType dtype;
    std::span<const Dim> elements;
    bool on_device;
    size_t offset = 0;
  };

  size_t add_item(DataType dtype, std::span<const Dim> elements, bool on_device);
  void* address_of(const Item& item) const;

  Frame& frame_;
  std::vector<Item> items_;
  size_t bytes_ = 0;
  Storage host_;
  Storage device_;  // A copy of all of host_, if any item is wanted there.

  std::vector<void*> addresses_;
  std::vector<const int64_t*> live_lengths_;
  std::optional<std::vector<int64_t>> values_;  // Of all the items, as they were last written.
};

}  // namespace mini_infer
