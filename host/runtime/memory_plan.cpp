#include "host/runtime/memory_plan.h"

#include "host/runtime/aliasing.h"

namespace mini_infer {
namespace {

// The arenas are the first two regions.
int arena_region(bool on_device) {
  return on_device ? 1 : 0;
}

class MemoryPlanner {
 public:
  MemoryPlanner(const SegmentContext& context, const Shapes& shapes)
      : context_(context), shapes_(shapes), aliasing_(describe_uses(), context.segment.step_count) {
    plan_.regions = {{Region::Kind::kArena, false}, {Region::Kind::kArena, true}};
    plan_.tensors.resize(context.segment.uses.size());
  }

  MemoryPlan plan(std::span<const std::shared_ptr<ConfiguredStep>> steps) && {
    share_memory(steps);
    place_roots();
    lay_out_arena(false);
    lay_out_arena(true);
    place_residents();
    place_aliases();
    return std::move(plan_);
  }

 private:
  std::vector<Aliasing::Member> describe_uses() {
    const std::vector<Segment::Use>& uses = context_.segment.uses;
    std::vector<Aliasing::Member> members;
    members.reserve(uses.size());

    for (int use = 0; use < std::ssize(uses); ++use) {
      const auto& [dtype, layout, on_device] = context_.slot_of(use).representation;
      const size_t bytes = context_.shapes.of_use(shapes_, use).bytes;
      const size_t alignment =
          on_device ? Allocator::kAlignment : std::max(layout->alignment, size_of(dtype));
      const bool is_external = uses[use].producer == Segment::kOutside;

      members.push_back(
          {bytes, alignment, on_device, is_external, uses[use].producer, uses[use].last_step});
      plan_.unplanned_bytes += is_external ? 0 : bytes;
    }
    return members;
  }

  // Decides which tensors lie in others, and so which steps are only views.
  void share_memory(std::span<const std::shared_ptr<ConfiguredStep>> steps) {
    for (const SegmentShapes::Growth& growth : context_.shapes.growths()) {
      if (shapes_.sizes[growth.capacity] > 0) {
        aliasing_.grow_in_place(growth.input, growth.output);
      }
    }

    for (const SegmentShapes::Succession& succession : context_.shapes.successions()) {
      if (context_.shapes.is_allowed(succession)) {
        aliasing_.allow_replacing(succession.input, succession.output);
      }
    }

    plan_.tasks.reserve(steps.size());
    for (const std::shared_ptr<ConfiguredStep>& step : steps) {
      const Invocation& call = step->call();
      const std::span<const int> uses = context_.segment.ports[step->index()];
      if (step->has_work() && !aliasing_.consider(step->index(), uses.first(call.input_count),
                                                  uses.subspan(call.input_count), call.aliases)) {
        plan_.tasks.push_back({step.get()});
        plan_.unplanned_bytes += call.workspace_bytes;
      }
    }
  }

  Region::Kind kind_of(int root) const {
    const Slot::Kind kind = context_.slot_of(root).kind;
    const Aliasing::Member& member = aliasing_.member(root);
    if (kind != Slot::Kind::kInput && kind != Slot::Kind::kActivation) {
      return Region::Kind::kFixed;
    }
    if (member.is_external) {
      return Region::Kind::kEarlier;
    }
    return member.last_step < context_.segment.step_count ? Region::Kind::kArena
                                                          : Region::Kind::kOutliving;
  }

  // A root is a tensor that lies in no other. Each gets a region, or joins the queue for an arena.
  void place_roots() {
    plan_.residents.reserve(plan_.tensors.size());
    for (int use = 0; use < std::ssize(plan_.tensors); ++use) {
      if (aliasing_.place(use).root != use) {
        continue;
      }

      const Aliasing::Member& root = aliasing_.member(use);
      const Region::Kind kind = kind_of(use);
      if (kind == Region::Kind::kArena) {
        plan_.residents.push_back(
            {use, root.on_device, {root.bytes, root.first_step, root.last_step}});
      } else {
        plan_.tensors[use].region = static_cast<int>(plan_.regions.size());
        plan_.regions.push_back({kind, root.on_device, root.bytes, root.alignment, use});
        plan_.planned_bytes += kind == Region::Kind::kOutliving ? root.bytes : 0;
      }
    }

    for (const MemoryPlan::Task& task : plan_.tasks) {
      const Invocation& call = task.step->call();
      if (const int index = task.step->index(); call.workspace_bytes > 0) {
        plan_.residents.push_back(
            {kNoUse, call.device_stream != nullptr, {call.workspace_bytes, index, index}});
      }
    }
  }

  void lay_out_arena(bool on_device) {
    std::vector<Block*> blocks;
    blocks.reserve(plan_.residents.size());
    for (MemoryPlan::Resident& resident : plan_.residents) {
      if (resident.on_device == on_device) {
        blocks.push_back(&resident.block);
      }
    }

    Region& arena = plan_.regions[arena_region(on_device)];
    arena.is_occupied = !blocks.empty();
    arena.bytes = plan_arena(std::move(blocks));
    plan_.planned_bytes += arena.bytes;
  }

  void place_residents() {
    // The workspaces are in the order of their tasks.
    auto task = plan_.tasks.begin();
    for (const auto& [use, on_device, block] : plan_.residents) {
      const Place place{arena_region(on_device), block.offset};
      if (use != kNoUse) {
        plan_.tensors[use] = place;
        continue;
      }
      while (task->step->index() != block.first_step) {
        ++task;
      }
      task->workspace = place;
    }
  }

  void place_aliases() {
    for (int use = 0; use < std::ssize(plan_.tensors); ++use) {
      const auto [root, offset] = aliasing_.place(use);
      plan_.tensors[use] = {plan_.tensors[root].region, plan_.tensors[root].offset + offset};
    }
  }

  const SegmentContext& context_;
  const Shapes& shapes_;
  MemoryPlan plan_;
  Aliasing aliasing_;
};

}  // namespace

MemoryPlan plan_memory(const SegmentContext& context, const Shapes& shapes,
                       std::span<const std::shared_ptr<ConfiguredStep>> steps) {
  return MemoryPlanner(context, shapes).plan(steps);
}

}  // namespace mini_infer
