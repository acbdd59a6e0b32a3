#include "host/runtime/shape_data.h"

#include "host/core/alignment.h"

namespace mini_infer {

ShapeData::ShapeData(Frame& frame, const Segment& segment, const SegmentShapes& shapes)
    : frame_(frame) {
  const auto slot_of = [&](int use) -> const Slot& {
    return frame.program.slots[segment.uses[use].slot];
  };

  std::map<int, size_t> item_of_use;
  for (int use = 0; use < std::ssize(segment.uses); ++use) {
    const Slot& slot = slot_of(use);
    addresses_.push_back(slot.constant.data());
    if (slot.kind == Slot::Kind::kElements) {
      item_of_use[use] =
          add_item(slot.representation.dtype, slot.elements, slot.representation.on_device);
    }
  }

  std::vector<size_t> item_of_growth;
  for (const SegmentShapes::Growth& growth : shapes.growths()) {
    const Slot& slot = slot_of(growth.input);
    item_of_growth.push_back(add_item(DataType::kInt64, {&slot.dims[growth.offer.axis], 1},
                                      frame.plugin(segment.first_step + growth.step).on_device()));
  }

  if (!items_.empty()) {
    host_ = frame.resources.allocate(bytes_, false);
  }
  if (std::ranges::any_of(items_, &Item::on_device)) {
    device_ = frame.resources.allocate(bytes_, true);
  }

  for (const auto& [use, item] : item_of_use) {
    addresses_[use] = address_of(items_[item]);
  }
  for (const size_t item : item_of_growth) {
    live_lengths_.push_back(static_cast<const int64_t*>(address_of(items_[item])));
  }
}

size_t ShapeData::add_item(DataType dtype, std::span<const Dim> elements, bool on_device) {
  items_.push_back({dtype, elements, on_device, bytes_});
  bytes_ += round_up_to_alignment(byte_size(dtype, {std::ssize(elements)}).value());
  return items_.size() - 1;
}

void* ShapeData::address_of(const Item& item) const {
  return static_cast<std::byte*>((item.on_device ? device_ : host_).data()) + item.offset;
}

void ShapeData::update(Evaluator& evaluate) {
  std::vector<int64_t> values;
  for (const Item& item : items_) {
    for (const Dim element : item.elements) {
      values.push_back(evaluate(element));
    }
  }
  if (items_.empty() || values == values_) {
    return;
  }

  // Queued work may still be reading the old values. Only a body can have run in this very run.
  ContextResources& resources = frame_.resources;
  if (values_) {
    resources.wait_for_run(resources.run_number() - (frame_.program.depth == 0 ? 1 : 0));
  }
  values_.reset();

  const int64_t* next = values.data();
  for (const Item& item : items_) {
    void* destination = static_cast<std::byte*>(host_.data()) + item.offset;
    sdk::AllTypes::visit(item.dtype, [&]<class T>(sdk::TypeTag<T>) {
      std::transform(next, next + item.elements.size(), static_cast<T*>(destination),
                     [](int64_t value) { return static_cast<T>(value); });
    });
    next += item.elements.size();
  }

  if (device_.data() != nullptr) {
    resources.copy(device_, host_, bytes_);
  }
  values_ = std::move(values);
}

}  // namespace mini_infer
