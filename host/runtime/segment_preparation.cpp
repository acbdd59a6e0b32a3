// Making a PreparedSegment. segment_run.cpp runs it.
#include "host/core/alignment.h"
#include "host/runtime/prepared_segment.h"

namespace mini_infer {

PreparedSegment::PreparedSegment(Frame& frame, const Segment& segment)
    : frame_(frame), segment_(segment) {
  for (const int symbol : segment.symbols) {
    symbol_values_.push_back(frame.symbols[symbol]);
  }

  Evaluator evaluate = frame.evaluator();
  for (const Guard& guard : segment.guards) {
    guard.check(evaluate);
  }

  Aliasing aliasing(describe_tensors(evaluate), segment.step_count);
  fill_elements(evaluate);

  // The regions point into the tasks, which must therefore stay where they are.
  tasks_.reserve(segment.step_count);
  for (int index = 0; index < segment.step_count; ++index) {
    with_context([&] { return frame.program.steps[segment.first_step + index].description; },
                 [&] { add_task(index, aliasing); });
  }

  plan_memory(aliasing);
  group_tasks();
}

std::vector<Aliasing::Member> PreparedSegment::describe_tensors(Evaluator& evaluate) {
  std::vector<Aliasing::Member> members;
  members.reserve(segment_.uses.size());

  for (const Segment::Use& use : segment_.uses) {
    const Slot& slot = frame_.program.slots[use.slot];
    const auto& [dtype, layout, on_device] = slot.representation;
    const bool is_external = use.producer == Segment::kOutside;

    with_context([&] { return fmt::format("the tensor '{}'", slot.name); },
                 [&] {
                   const Shape shape = evaluate(slot.dims);
                   use_bytes_.push_back(layout->byte_size(dtype, shape));
                   frame_.resources.budget().require_within_limit(slot.representation.dtype, shape);
                   views_.emplace_back(dtype, shape, layout->name.c_str(), slot.constant.data());
                 });
    view_uses_.push_back(static_cast<int>(members.size()));
    unplanned_bytes_ += is_external ? 0 : use_bytes_.back();

    const size_t alignment =
        on_device ? Allocator::kAlignment : std::max(layout->alignment, size_of(dtype));
    members.push_back(
        {use_bytes_.back(), alignment, on_device, is_external, use.producer, use.last_step});
  }
  return members;
}

// The shapes alone decide these tensors, so they are written once, and reach the device together.
void PreparedSegment::fill_elements(Evaluator& evaluate) {
  std::vector<std::byte> staged;
  std::vector<std::pair<int, size_t>> staged_uses;

  for (int use = 0; use < std::ssize(segment_.uses); ++use) {
    const Slot& slot = slot_of(use);
    if (slot.kind != Slot::Kind::kElements) {
      continue;
    }

    const Tensor tensor =
        tensor_of_elements(views_[use].dtype(), views_[use].shape(), evaluate(slot.elements));
    if (slot.representation.on_device) {
      const size_t offset = staged_uses.emplace_back(use, staged.size()).second;
      staged.resize(offset + round_up_to_alignment(tensor.bytes()));
      std::copy_n(static_cast<std::byte*>(tensor.data()), tensor.bytes(), staged.data() + offset);
    } else {
      views_[use].set_data(elements_.emplace_back(tensor.storage()).data());
    }
  }

  if (!staged_uses.empty()) {
    const Storage& uploaded =
        elements_.emplace_back(frame_.resources.allocate(staged.size(), true));
    frame_.resources.copy(uploaded, Storage::borrow(staged.data(), staged.size()), staged.size());
    frame_.resources.stream().synchronize();
    for (const auto& [use, offset] : staged_uses) {
      views_[use].set_data(static_cast<std::byte*>(uploaded.data()) + offset);
    }
  }
}

const mi_tensor* PreparedSegment::port_view(int use, const Step& step, size_t port) {
  if (use == kNoSlot) {
    return nullptr;
  }

  const TensorView& shared = views_[use];
  const mi_quantization* quantization = step.quantizations.at_port(port);
  if (quantization == nullptr) {
    return shared.get();
  }

  TensorView& own =
      views_.emplace_back(shared.dtype(), shared.shape(), shared.get()->layout, shared.data());
  own.set_quantization(quantization);
  view_uses_.push_back(use);
  return own.get();
}

void PreparedSegment::add_task(int index, Aliasing& aliasing) {
  const int step_index = segment_.first_step + index;
  const Step& step = frame_.program.steps[step_index];
  const std::span<const int> uses = segment_.ports[index];
  const std::span<const int> outputs = uses.subspan(step.inputs.size());

  if (std::all_of(outputs.begin(), outputs.end(),
                  [&](int use) { return use == kNoSlot || views_[use].is_empty(); })) {
    return;
  }

  std::vector<const mi_tensor*> ports(uses.size());
  for (size_t port = 0; port < uses.size(); ++port) {
    ports[port] = port_view(uses[port], step, port);
  }

  Task task{.call = frame_.invocation(step_index, std::move(ports)),
            .step = step_index,
            .waits_for_device = step.waits_for_device};
  if (step.plugin) {
    task.plugin = &frame_.plugin(step_index);
    task.configuration = task.plugin->configure(task.call);
  }

  // A packed constant has no bytes to share.
  std::erase_if(task.call.aliases, [&](const AliasOffer& offer) {
    return slot_of(uses[offer.input]).kind == Slot::Kind::kPacked;
  });
  if (!aliasing.consider(index, uses.first(step.inputs.size()), outputs, task.call.aliases)) {
    unplanned_bytes_ += task.call.workspace_bytes;
    tasks_.push_back(std::move(task));
  }
}

void PreparedSegment::plan_memory(const Aliasing& aliasing) {
  // The two arenas come first, each at the index of its `on_device`.
  regions_ = {{.buffer = &frame_.arena(false)}, {.buffer = &frame_.arena(true), .on_device = true}};
  std::array<std::vector<Block>, 2> blocks;

  struct Home {
    int region = -1;  // None where the address is known already.
    int block = -1;
  };
  const auto in_arena = [&](bool on_device, const Block& block) {
    blocks[on_device].push_back(block);
    return Home{on_device, static_cast<int>(blocks[on_device].size()) - 1};
  };

  std::vector<Home> homes(segment_.uses.size());
  for (int use = 0; use < std::ssize(homes); ++use) {
    const Aliasing::Member& root = aliasing.member(use);
    const Slot::Kind kind = slot_of(use).kind;
    const int slot = segment_.uses[use].slot;

    if (aliasing.place(use).root != use ||
        (kind != Slot::Kind::kInput && kind != Slot::Kind::kActivation)) {
      continue;
    }
    if (!root.is_external && root.last_step < segment_.step_count) {
      homes[use] = in_arena(root.on_device, {root.bytes, root.first_step, root.last_step});
      continue;
    }

    homes[use].region = static_cast<int>(regions_.size());
    regions_.push_back(
        {root.is_external ? nullptr : &frame_.buffer(slot), slot, root.bytes, root.on_device});
    planned_bytes_ += root.is_external ? 0 : root.bytes;
  }

  std::vector<std::pair<Task*, Home>> workspaces;
  for (Task& task : tasks_) {
    if (const int index = task.step - segment_.first_step; task.call.workspace_bytes > 0) {
      workspaces.emplace_back(
          &task, in_arena(task.plugin->on_device(), {task.call.workspace_bytes, index, index}));
    }
  }

  for (const bool on_device : {false, true}) {
    regions_[on_device].bytes = plan_arena(blocks[on_device]);
    planned_bytes_ += regions_[on_device].bytes;
  }

  const auto offset_of = [&](const Home& home) {
    return home.block < 0 ? 0 : blocks[home.region][home.block].offset;
  };
  const auto note_block = [&](int slot, const Home& home) {
    if (home.block >= 0) {
      arena_.push_back({slot, home.region == 1, blocks[home.region][home.block]});
    }
  };

  for (int view = 0; view < std::ssize(views_); ++view) {
    const int use = view_uses_[view];
    const auto [root, inner_offset] = aliasing.place(use);
    if (homes[root].region < 0) {
      views_[view].set_data(views_[root].data());
      continue;
    }

    Region& region = regions_[homes[root].region];
    const size_t offset = offset_of(homes[root]) + inner_offset;
    region.pointers.push_back({views_[view].data_address(), offset});

    if (const auto& [slot, producer, last_step] = segment_.uses[use]; view == use) {
      note_block(slot, homes[use]);
      if (producer != Segment::kOutside && last_step >= segment_.step_count) {
        region.survivors.push_back({slot, offset, use_bytes_[use]});
      }
    }
  }
  for (const auto& [task, home] : workspaces) {
    regions_[home.region].pointers.push_back({&task->call.workspace, offset_of(home)});
    note_block(kNoSlot, home);
  }
  std::erase_if(regions_, [](const Region& region) { return region.pointers.empty(); });
}

void PreparedSegment::group_tasks() {
  for (Task& task : tasks_) {
    const bool recordable =
        frame_.program.steps[task.step].recordable && frame_.resources.stream().can_record();
    if (groups_.empty() || groups_.back().recordable != recordable) {
      groups_.push_back({{&task, 0}, recordable});
    }

    std::span<Task>& tasks = groups_.back().tasks;
    tasks = {tasks.data(), tasks.size() + 1};
  }
}

void PreparedSegment::list_arena(std::vector<ArenaBlock>& blocks) const {
  for (const auto& [slot, on_device, block] : arena_) {
    blocks.push_back({slot == kNoSlot ? "workspace" : frame_.program.slots[slot].name, on_device,
                      block.offset, block.bytes, segment_.first_step + block.first_step,
                      segment_.first_step + block.last_step});
  }
}

}  // namespace mini_infer
