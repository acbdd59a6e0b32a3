#include "host/runtime/aliasing.h"

#include <algorithm>

namespace mini_infer {

Aliasing::Aliasing(std::vector<Member> members, int step_count)
    : members_(std::move(members)), parents_(members_.size()), step_count_(step_count) {
  for (int index = 0; index < std::ssize(parents_); ++index) {
    parents_[index].root = index;
  }
}

Aliasing::Place Aliasing::place(int member) const {
  Place place{member, 0};
  while (is_placed(place.root)) {
    place = {parents_[place.root].root, place.offset + parents_[place.root].offset};
  }
  return place;
}

void Aliasing::put(int root, Place place) {
  parents_[root] = place;
  Member& whole = members_[place.root];
  whole.first_step = std::min(whole.first_step, members_[root].first_step);
  whole.last_step = std::max(whole.last_step, members_[root].last_step);
  whole.alignment = std::max(whole.alignment, members_[root].alignment);
}

bool Aliasing::is_whole_and_ours(int member) const {
  const Member& root = members_[place(member).root];
  return !root.is_external && root.bytes == members_[member].bytes;
}

bool Aliasing::consider(int step, std::span<const int> inputs, std::span<const int> outputs,
                        const std::vector<AliasOffer>& offers) {
  bool has_parts = false;

  for (const AliasOffer& offer : offers) {
    const int input = inputs[offer.input];
    const int output = outputs[offer.output];
    if (members_[input].on_device != members_[output].on_device || is_placed(output)) {
      continue;
    }

    if (offer.kind == MI_ALIAS_PART) {
      take_part(input, output, offer.offset);
      has_parts = true;
    } else if (has_parts || members_[input].bytes != members_[output].bytes ||
               members_[output].alignment > members_[input].alignment) {
      continue;
    } else if (offer.kind == MI_ALIAS_VIEW && outputs.size() == 1 && take_view(input, output)) {
      return true;
    } else if (offer.kind == MI_ALIAS_IN_PLACE &&
               can_overwrite(step, inputs, outputs, offer, offers)) {
      put(output, place(input));
    }
  }
  return false;
}

bool Aliasing::take_view(int input, int output) {
  // What outlives the segment may be handed to the user, who must not get an input or a weight.
  const Place source = place(input);
  if (members_[source.root].is_external && members_[output].last_step >= step_count_) {
    return false;
  }
  put(output, source);
  return true;
}

void Aliasing::take_part(int input, int output, size_t offset) {
  const int root = place(input).root;
  const Member& whole = members_[output];

  if (root != output && is_whole_and_ours(input) && offset % members_[root].alignment == 0 &&
      offset <= whole.bytes && members_[input].bytes <= whole.bytes - offset) {
    put(root, {output, offset});
  }
}

bool Aliasing::can_overwrite(int step, std::span<const int> inputs, std::span<const int> outputs,
                             const AliasOffer& offer, const std::vector<AliasOffer>& offers) const {
  // Only one port of one step reads an input that has a successor.
  if (members_[inputs[offer.input]].successor == outputs[offer.output]) {
    return true;
  }

  const int root = place(inputs[offer.input]).root;
  if (!is_whole_and_ours(inputs[offer.input]) || members_[root].last_step > step) {
    return false;
  }

  const auto lies_there = [&](int member) { return member >= 0 && place(member).root == root; };
  if (std::any_of(outputs.begin(), outputs.end(), lies_there)) {
    return false;
  }

  // x * x may run in place only if the plugin has offered both of its inputs.
  for (int port = 0; port < std::ssize(inputs); ++port) {
    const auto offers_port = [&](const AliasOffer& other) {
      return other.kind == MI_ALIAS_IN_PLACE && other.input == port && other.output == offer.output;
    };
    if (lies_there(inputs[port]) && !(is_whole_and_ours(inputs[port]) &&
                                      std::any_of(offers.begin(), offers.end(), offers_port))) {
      return false;
    }
  }
  return true;
}

}  // namespace mini_infer
