// Brings a run's results to where the caller wants them, with as few copies as are safe.
#pragma once

#include "host/runtime/address_history.h"
#include "host/runtime/device_results.h"
#include "host/runtime/frame.h"

namespace mini_infer {

// Where a caller wants one output.
struct OutputWish {
  Tensor bound;              // If it has given a tensor to write to.
  bool is_in_state = false;  // Then the state takes it, and the caller gets nothing.
};

class OutputBinder {
 public:
  explicit OutputBinder(Frame& frame);

  // Before the steps run: lets them write bound outputs in place. The wishes must outlast the run.
  void lend(std::span<const OutputWish> wishes, std::span<const Datum> inputs);

  // Lets the steps write one output into this memory, if it is where they work and stays put.
  void lend(int output, Frame::Lender lender);

  // Wherever the steps have left it.
  Datum result(int output);

  // Queues the copy, unless the result is there already.
  void copy(const Storage& destination, const Tensor& result);

  // For a caller: no tensor shares memory with another, or with an input.
  void deliver(std::span<const OutputWish> wishes, std::span<const Datum> inputs, bool on_device,
               std::vector<Datum>& outputs);

  // For control flow, which is done with a body's results before the next turn but one.
  Datum take(int output, bool on_device);

 private:
  struct Output {
    std::array<Buffer, 2> copies;  // In host memory, and on the device.
    DeviceResults for_caller;
    AddressHistory addresses;
    Frame::Lender lender;
    bool overlaps = false;
    const Replacement* replacement = nullptr;  // If it is bound to the memory of that input.
  };

  // Memory that a tensor covers. An input belongs to no output.
  struct Extent {
    uintptr_t begin;
    uintptr_t end;
    Output* output;
  };

  const Slot& slot_of(int output) const;
  bool can_hand_over(int output, const Tensor& result, bool on_device) const;
  Tensor copied_to(const Storage& destination, const Tensor& result);
  void check_bound(int output, const Tensor& bound, const Datum& result) const;

  void note_extent(const Datum& value, Output* output);
  void mark_overlaps();
  void allow_replacements(std::span<const OutputWish> wishes, std::span<const Datum> inputs);

  Frame& frame_;
  std::vector<Output> outputs_;
  std::vector<Extent> extents_;
  std::vector<bool> is_replaced_;  // For each input.
};

}  // namespace mini_infer
