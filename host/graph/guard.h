// What a shape rule requires of sizes that only a run will know.
#pragma once

#include "host/graph/dim.h"
#include "mini_infer/abi/schema.h"

namespace mini_infer {

struct Guard {
  mi_relation relation = MI_EQUAL;
  Dim a{};
  Dim b{};
  std::string message;
  std::string node;  // For the message.

  // The answer, if it is the same at every size.
  std::optional<bool> verdict() const;

  // The message, with these values of the two sides.
  std::string complaint(Dim a_value, Dim b_value) const;

  void check(Evaluator& evaluate) const;
};

}  // namespace mini_infer
