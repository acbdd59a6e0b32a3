#include "host/runtime/output_binder.h"

namespace mini_infer {
namespace {

// For all of a model's outputs together.
constexpr size_t kGatheredResultBytes = size_t{128} << 20;

bool has_strings(const Datum& value) {
  if (const auto* container = std::get_if<Container>(&value)) {
    return container->dtype == DataType::kString || container->kind == ValueKind::kStringMap;
  }
  return std::get<Tensor>(value).dtype() == DataType::kString;
}

// The run's own text is gone when the next run begins.
Datum outlasting_the_run(const Datum& value) {
  const auto* container = std::get_if<Container>(&value);
  if (container == nullptr) {
    return with_own_text(std::get<Tensor>(value));
  }

  Container copy = *container;
  copy.items.clear();
  for (const Tensor& item : container->items) {
    copy.items.push_back(with_own_text(item));
  }
  return copy;
}

}  // namespace

OutputBinder::OutputBinder(Frame& frame) : frame_(frame) {
  const size_t count = frame.program.outputs.size();
  outputs_.reserve(count);
  for (size_t output = 0; output < count; ++output) {
    outputs_.push_back({.for_caller = DeviceResults(kGatheredResultBytes / count)});
  }
}

const Slot& OutputBinder::slot_of(int output) const {
  return frame_.program.slots[frame_.program.output_slots[output]];
}

void OutputBinder::note_extent(const Datum& value, Output* output) {
  if (const auto* tensor = std::get_if<Tensor>(&value); tensor != nullptr && tensor->bytes() > 0) {
    const auto begin = reinterpret_cast<uintptr_t>(tensor->data());
    extents_.push_back({begin, begin + tensor->bytes(), output});
  }
}

// Of the outputs that have been noted, marks those that share memory with anything else that has.
void OutputBinder::mark_overlaps() {
  for (Output& output : outputs_) {
    output.overlaps = false;
  }
  std::ranges::sort(extents_, {}, &Extent::begin);

  const Extent* furthest = nullptr;
  for (const Extent& extent : extents_) {
    if (furthest != nullptr && extent.begin < furthest->end) {
      for (Output* output : {extent.output, furthest->output}) {
        if (output != nullptr) {
          output->overlaps = true;
        }
      }
    }
    furthest = furthest == nullptr || extent.end > furthest->end ? &extent : furthest;
  }
}

// An input that its output covers exactly is not noted, so that this is no overlap.
void OutputBinder::allow_replacements(std::span<const OutputWish> wishes,
                                      std::span<const Datum> inputs) {
  is_replaced_.assign(inputs.size(), false);
  for (Output& output : outputs_) {
    output.replacement = nullptr;
  }

  for (const Replacement& replacement : frame_.replacements) {
    const int index = frame_.program.slots[replacement.input_slot].input;
    const auto& input = std::get<Tensor>(inputs[index]);
    const auto& [bound, is_in_state] = wishes[replacement.output];
    Output& output = outputs_[replacement.output];
    if (bound && !is_in_state && output.replacement == nullptr && bound.data() == input.data() &&
        bound.bytes() == input.bytes()) {
      output.replacement = &replacement;
      is_replaced_[index] = true;
    }
  }

  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!is_replaced_[index]) {
      note_extent(inputs[index], nullptr);
    }
  }
  mark_overlaps();

  for (Output& output : outputs_) {
    if (output.replacement != nullptr && !std::exchange(output.overlaps, true)) {
      frame_.allow(*output.replacement);
    }
  }
}

void OutputBinder::lend(std::span<const OutputWish> wishes, std::span<const Datum> inputs) {
  extents_.clear();
  for (size_t output = 0; output < wishes.size(); ++output) {
    if (wishes[output].bound) {
      note_extent(wishes[output].bound, &outputs_[output]);
    }
  }
  if (extents_.empty()) {
    return;
  }
  allow_replacements(wishes, inputs);

  for (int output = 0; output < std::ssize(wishes); ++output) {
    const Tensor& bound = wishes[output].bound;
    if (bound && !wishes[output].is_in_state && !outputs_[output].overlaps) {
      lend(output,
           [&bound](size_t bytes) { return bytes == bound.bytes() ? &bound.storage() : nullptr; });
    }
  }
}

void OutputBinder::lend(int output, Frame::Lender lender) {
  outputs_[output].lender = std::move(lender);

  frame_.lend(frame_.program.output_slots[output], [this, output](size_t bytes) -> const Storage* {
    Output& own = outputs_[output];
    const Storage* lent = own.lender(bytes);
    const bool on_device = slot_of(output).representation.on_device;
    if (lent == nullptr || is_on_device(*lent) != on_device) {
      return nullptr;
    }
    return !on_device ||
                   own.addresses.can_use_in_place(lent->data(), bytes, frame_.resources.stream())
               ? lent
               : nullptr;
  });
}

Datum OutputBinder::result(int output) {
  Evaluator evaluate = frame_.evaluator();
  return frame_.datum_of(frame_.program.output_slots[output], evaluate);
}

void OutputBinder::copy(const Storage& destination, const Tensor& result) {
  if (destination.data() == result.data()) {
    return;
  }

  ContextResources& resources = frame_.resources;
  const bool from_device = is_on_device(result.storage());
  if (!from_device) {
    resources.stream().synchronize();
  }
  resources.copy(destination, result.storage(), result.bytes());

  // The source may be elements that were made for this copy alone.
  if (!from_device && is_on_device(destination)) {
    resources.stream().synchronize();
  }
}

Tensor OutputBinder::copied_to(const Storage& destination, const Tensor& result) {
  copy(destination, result);
  return Tensor::create(result.dtype(), result.shape(), destination).value();
}

// A result on the device is copied, so that the recorded steps can keep writing to one address.
bool OutputBinder::can_hand_over(int output, const Tensor& result, bool on_device) const {
  return slot_of(output).kind == Slot::Kind::kActivation && !is_on_device(result.storage()) &&
         !on_device;
}

void OutputBinder::check_bound(int output, const Tensor& bound, const Datum& result) const {
  const auto* tensor = std::get_if<Tensor>(&result);
  if (tensor == nullptr || bound.dtype() != tensor->dtype() || bound.shape() != tensor->shape()) {
    refuse("the output '{}' is {}, but is bound to {}{}", frame_.program.outputs[output].name,
           tensor != nullptr ? name_of(tensor->dtype()) + to_string(tensor->shape()) : "no tensor",
           name_of(bound.dtype()), to_string(bound.shape()));
  }
}

void OutputBinder::deliver(std::span<const OutputWish> wishes, std::span<const Datum> inputs,
                           bool on_device, std::vector<Datum>& outputs) {
  extents_.clear();
  for (int output = 0; output < std::ssize(wishes); ++output) {
    note_extent(outputs.emplace_back(result(output)), &outputs_[output]);
  }
  for (const Datum& input : inputs) {
    note_extent(input, nullptr);
  }
  mark_overlaps();

  for (int output = 0; output < std::ssize(wishes); ++output) {
    const auto* tensor = std::get_if<Tensor>(&outputs[output]);
    Output& own = outputs_[output];

    if (wishes[output].is_in_state) {
      outputs[output] = Tensor();
    } else if (wishes[output].bound) {
      check_bound(output, wishes[output].bound, outputs[output]);
    } else if (has_strings(outputs[output])) {
      outputs[output] = outlasting_the_run(outputs[output]);
    } else if (tensor != nullptr && (own.overlaps || !can_hand_over(output, *tensor, on_device))) {
      outputs[output] =
          copied_to(on_device ? own.for_caller.acquire(frame_.resources, tensor->bytes())
                              : own.copies[0].acquire(frame_.resources, tensor->bytes(), false),
                    *tensor);
    }
  }

  // These come last, since one may be bound to an input that another output only passes on.
  for (int output = 0; output < std::ssize(wishes); ++output) {
    if (wishes[output].bound && !wishes[output].is_in_state) {
      copy(wishes[output].bound.storage(), std::get<Tensor>(outputs[output]));
      outputs[output] = wishes[output].bound;
    }
  }
}

Datum OutputBinder::take(int output, bool on_device) {
  Datum value = result(output);
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr || can_hand_over(output, *tensor, on_device)) {
    return value;
  }

  Buffer& buffer = outputs_[output].copies[on_device ? 1 : 0];
  return copied_to(buffer.acquire(frame_.resources, tensor->bytes(), on_device), *tensor);
}

}  // namespace mini_infer
