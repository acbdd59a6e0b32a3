// Decides which of the plugins' offers to share memory are safe, and so which tensors lie in which.
#pragma once

#include <span>

#include "host/registry/invocation.h"

namespace mini_infer {

class Aliasing {
 public:
  struct Member {
    size_t bytes = 0;
    size_t alignment = 1;
    bool on_device = false;
    bool is_external = false;  // The segment finds it filled, and must not write to it.
    int first_step = 0;
    int last_step = 0;
    int successor = -1;  // The one output that may overwrite it, although it is external.
  };

  // Tensors that share memory all lie in one of them, the root.
  struct Place {
    int root = 0;
    size_t offset = 0;
  };

  // A tensor whose last step is `step_count` or later outlives the segment.
  Aliasing(std::vector<Member> members, int step_count);

  // Call it for one step after another; the ports are indices of members. Returns whether the
  // step has become a view, which need not run.
  bool consider(int step, std::span<const int> inputs, std::span<const int> outputs,
                const std::vector<AliasOffer>& offers);

  // Before any step is considered: the output is the input, with more written into it.
  void grow_in_place(int input, int output) { put(output, {input, 0}); }

  // Likewise: the caller wants the output where the input is, so an offer to work in place holds.
  void allow_replacing(int input, int output) { members_[input].successor = output; }

  Place place(int member) const;

  // Of a root, the steps are those of all that lies in it.
  const Member& member(int index) const { return members_[index]; }

 private:
  bool take_view(int input, int output);
  void take_part(int input, int output, size_t offset);
  bool can_overwrite(int step, std::span<const int> inputs, std::span<const int> outputs,
                     const AliasOffer& offer, const std::vector<AliasOffer>& offers) const;

  bool is_whole_and_ours(int member) const;
  bool is_placed(int member) const { return parents_[member].root != member; }
  void put(int root, Place place);

  std::vector<Member> members_;
  std::vector<Place> parents_;
  int step_count_;
};

}  // namespace mini_infer
