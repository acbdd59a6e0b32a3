// Running a SegmentState. This is the whole of the host's part in a run at known shapes.
#include "host/runtime/segment_state.h"

namespace mini_infer {

bool SegmentState::suits_present_symbols() const {
  return std::ranges::equal(segment_.symbols, symbol_values_, [&](int symbol, int64_t value) {
    return frame_.symbols[symbol] == value;
  });
}

void SegmentState::reserve() {
  for (const Region& region : regions_) {
    if (region.buffer != nullptr) {
      region.buffer->acquire(frame_.lane, region.bytes, region.on_device);
    }
  }
}

void SegmentState::run(StepWatcher* watcher) {
  bind();

  Lane& lane = frame_.lane;
  lane.report.arena_bytes = std::max(lane.report.arena_bytes, planned_bytes_);
  lane.report.unplanned_bytes += unplanned_bytes_;

  // The first run lets libraries load and allocate what they would not while being recorded.
  const bool replays = has_run_at_these_addresses_ && watcher == nullptr;

  for (Stretch& stretch : stretches_) {
    if (!stretch.recordable || !replays) {
      enqueue(stretch.tasks, watcher);
      lane.report.unrecorded_steps += static_cast<int>(stretch.tasks.size());
      continue;
    }

    if (!stretch.recording) {
      stretch.recording = lane.stream().record([&] { enqueue(stretch.tasks, nullptr); });
    }
    lane.check_cancelled();
    lane.stream().replay(*stretch.recording);
    ++lane.report.recordings;
  }
  has_run_at_these_addresses_ = true;
}

void SegmentState::bind() {
  for (Region& region : regions_) {
    const Storage& storage =
        region.buffer != nullptr
            ? region.buffer->acquire(frame_.lane, region.bytes, region.on_device)
            : frame_.held(region.slot);

    if (region.base != storage.data()) {
      // No recorded step touches host memory that can change.
      if (region.on_device) {
        forget_recordings();
      }
      region.base = storage.data();
      for (const auto& [address, offset] : region.pointers) {
        *address = static_cast<std::byte*>(storage.data()) + offset;
      }
    }

    for (const auto& [slot, offset, bytes] : region.survivors) {
      frame_.hold(slot, storage.slice(offset, bytes));
    }
  }
}

void SegmentState::forget_recordings() {
  has_run_at_these_addresses_ = false;
  for (Stretch& stretch : stretches_) {
    if (stretch.recording) {
      frame_.lane.stream().synchronize();
      stretch.recording.reset();
    }
  }
}

void SegmentState::enqueue(std::span<Task> tasks, StepWatcher* watcher) {
  for (Task& task : tasks) {
    const auto describe = [&]() -> const std::string& {
      return frame_.program.steps[task.step].description;
    };

    frame_.lane.check_cancelled();
    if (task.waits_for_device) {
      frame_.lane.stream().synchronize();
    }
    with_context(describe, [&] {
      if (watcher == nullptr) {
        enqueue(task);
      } else {
        watcher->watch(task.step, [&] {
          enqueue(task);
          return StepWatcher::Outputs(task.call.outputs, task.call.output_count);
        });
      }
    });
  }
}

void SegmentState::enqueue(Task& task) {
  if (task.plugin != nullptr) {
    task.plugin->enqueue(task.state, task.call);
    return;
  }

  const int source = segment_.ports[task.step - segment_.first_step][0];
  const bool from_device = slot_of(source).representation.on_device;
  frame_.lane.stream().copy(task.call.outputs[0]->data, task.call.inputs[0]->data,
                            use_bytes_[source], direction_between(from_device, !from_device));
}

}  // namespace mini_infer
