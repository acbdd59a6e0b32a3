#include "host/graph/guard.h"

#include "host/core/error.h"

namespace mini_infer {

std::optional<bool> Guard::verdict() const {
  const auto apart = [](Bounds x, Bounds y) {
    return x.highest < y.lowest || y.highest < x.lowest;
  };

  if (a == b) {
    return true;
  }
  switch (relation) {
    case MI_EQUAL:
      return apart(bounds(a), bounds(b)) ? std::optional(false) : std::nullopt;
    case MI_LESS_EQUAL:
      if (apart(bounds(a), bounds(b)) || bounds(a).highest == bounds(b).lowest) {
        return bounds(a).highest <= bounds(b).lowest;
      }
      return std::nullopt;
    case MI_BROADCASTS_TO:
      if (a == number(1) || (is_number(a) && is_number(b))) {
        return a == number(1);
      }
      return std::nullopt;
    default:
      refuse("{} is no relation between dims", relation);
  }
}

std::string Guard::complaint(Dim a_value, Dim b_value) const {
  const auto side = [](Dim dim, Dim value) {
    return dim == value ? to_string(dim) : fmt::format("{} = {}", to_string(dim), value.number);
  };
  return fmt::format("{} ({} {} {})", message, side(a, a_value),
                     relation == MI_LESS_EQUAL ? "is more than" : "against", side(b, b_value));
}

void Guard::check(Evaluator& evaluate) const {
  const Guard evaluated{relation, number(evaluate(a)), number(evaluate(b))};
  if (!*evaluated.verdict()) {
    refuse("the inputs' sizes do not suit {}: {}", node, complaint(evaluated.a, evaluated.b));
  }
}

}  // namespace mini_infer
