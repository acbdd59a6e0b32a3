// A segment made ready for one set of shapes: its plugins configured, its memory planned and, on a
// device, its steps recorded. Running it allocates nothing.
#pragma once

#include <deque>

#include "host/runtime/aliasing.h"
#include "host/runtime/arena_plan.h"
#include "host/runtime/frame.h"
#include "host/runtime/step_watcher.h"

namespace mini_infer {

class PreparedSegment {
 public:
  // For the frame's present symbols.
  PreparedSegment(Frame& frame, const Segment& segment);
  PreparedSegment(const PreparedSegment&) = delete;
  PreparedSegment& operator=(const PreparedSegment&) = delete;

  bool suits_present_symbols() const;

  // Gives the frame's buffers the sizes that a run needs.
  void reserve();

  void run(StepWatcher* watcher);

  void list_arena(std::vector<ArenaBlock>& blocks) const;

 private:
  struct Task {
    Invocation call;
    Plugin::Configuration configuration;
    const Plugin* plugin = nullptr;  // Null for a copy.
    int step = 0;
    bool waits_for_device = false;
  };

  // Neighbouring tasks that can all be recorded, or none.
  struct TaskGroup {
    std::span<Task> tasks;
    bool recordable = false;
    std::optional<Stream::Object> recording;
  };

  // Memory whose address only a run knows: an arena, a buffer, or what the frame holds for a slot.
  struct Region {
    struct Pointer {
      void** address;
      size_t offset;
    };
    struct Survivor {
      int slot;
      size_t offset;
      size_t bytes;
    };

    Buffer* buffer = nullptr;
    int slot = kNoSlot;
    size_t bytes = 0;
    bool on_device = false;
    std::vector<Pointer> pointers;
    std::vector<Survivor> survivors;  // They are read after the segment.
    std::optional<void*> base;
  };

  struct Placed {
    int slot;  // None for a workspace.
    bool on_device;
    Block block;
  };

  const Slot& slot_of(int use) const { return frame_.program.slots[segment_.uses[use].slot]; }

  std::vector<Aliasing::Member> describe_tensors(Evaluator& evaluate);
  void fill_elements(Evaluator& evaluate);
  const mi_tensor* port_view(int use, const Step& step, size_t port);
  void add_task(int index, Aliasing& aliasing);
  void plan_memory(const Aliasing& aliasing);
  void group_tasks();

  void bind();
  void forget_recordings();
  void enqueue(std::span<Task> tasks, StepWatcher* watcher);
  void enqueue(Task& task);

  Frame& frame_;
  const Segment& segment_;
  std::vector<int64_t> symbol_values_;  // One for each of the segment's symbols.

  // One for each use, then one for each quantised port.
  std::deque<TensorView> views_;
  std::vector<int> view_uses_;
  std::vector<size_t> use_bytes_;
  std::vector<Storage> elements_;

  std::vector<Task> tasks_;
  std::vector<TaskGroup> groups_;
  std::vector<Region> regions_;
  std::vector<Placed> arena_;
  size_t planned_bytes_ = 0;
  size_t unplanned_bytes_ = 0;
  bool has_run_at_these_addresses_ = false;
};

}  // namespace mini_infer
