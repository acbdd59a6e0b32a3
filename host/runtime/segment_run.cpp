// Running a PreparedSegment. This is the whole of the host's part in a run at known shapes.
#include "host/runtime/prepared_segment.h"

namespace mini_infer {

bool PreparedSegment::suits_present_symbols() const {
  return std::ranges::equal(segment_.symbols, symbol_values_, [&](int symbol, int64_t value) {
    return frame_.symbols[symbol] == value;
  });
}

void PreparedSegment::reserve() {
  for (const Region& region : regions_) {
    if (region.buffer != nullptr) {
      region.buffer->acquire(frame_.resources, region.bytes, region.on_device);
    }
  }
}

void PreparedSegment::run(StepWatcher* watcher) {
  bind();

  ContextResources& resources = frame_.resources;
  resources.report.arena_bytes = std::max(resources.report.arena_bytes, planned_bytes_);
  resources.report.unplanned_bytes += unplanned_bytes_;

  // The first run lets libraries load and allocate what they would not while being recorded.
  const bool replays = has_run_at_these_addresses_ && watcher == nullptr;

  for (TaskGroup& group : groups_) {
    if (!group.recordable || !replays) {
      enqueue(group.tasks, watcher);
      resources.report.unrecorded_steps += static_cast<int>(group.tasks.size());
      continue;
    }

    if (!group.recording) {
      group.recording = resources.stream().record([&] { enqueue(group.tasks, nullptr); });
    }
    resources.check_cancelled();
    resources.stream().replay(*group.recording);
    ++resources.report.recordings;
  }
  has_run_at_these_addresses_ = true;
}

void PreparedSegment::bind() {
  for (Region& region : regions_) {
    const Storage& storage =
        region.buffer != nullptr
            ? region.buffer->acquire(frame_.resources, region.bytes, region.on_device)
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

void PreparedSegment::forget_recordings() {
  has_run_at_these_addresses_ = false;
  for (TaskGroup& group : groups_) {
    if (group.recording) {
      frame_.resources.stream().synchronize();
      group.recording.reset();
    }
  }
}

void PreparedSegment::enqueue(std::span<Task> tasks, StepWatcher* watcher) {
  for (Task& task : tasks) {
    const auto describe = [&]() -> const std::string& {
      return frame_.program.steps[task.step].description;
    };

    frame_.resources.check_cancelled();
    if (task.waits_for_device) {
      frame_.resources.stream().synchronize();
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

void PreparedSegment::enqueue(Task& task) {
  if (task.plugin != nullptr) {
    task.plugin->enqueue(task.configuration, task.call);
    return;
  }

  const int source = segment_.ports[task.step - segment_.first_step][0];
  const bool from_device = slot_of(source).representation.on_device;
  frame_.resources.stream().copy(task.call.outputs[0]->data, task.call.inputs[0]->data,
                                 use_bytes_[source], direction_between(from_device, !from_device));
}

}  // namespace mini_infer
