#include "plugin_packs/cuda_basic/formula/index_writer.h"

#include <algorithm>

namespace mini_infer::cuda_packs::formula {
namespace {

std::string key_of(const Size& size) {
  std::string key = std::to_string(size.factor);
  for (const int symbol : size.symbols) {
    key += "*" + std::to_string(symbol);
  }
  return key;
}

// Whether they are neighbouring digits of one index, and the lower one fills its axis.
bool can_be_joined(const Coordinate& higher, const Coordinate& lower, const Size& lower_size) {
  return higher.source.text == lower.source.text && lower.modulus == lower_size &&
         higher.divisor == lower.divisor * lower_size;
}

}  // namespace

std::string key_of(const Coordinates& coordinates) {
  std::string key;
  for (const Coordinate& each : coordinates) {
    key += each.source.text + "/" + key_of(each.divisor);
    key += each.modulus ? "%" + key_of(*each.modulus) + "," : ",";
  }
  return key;
}

Code IndexWriter::argument(const Size& size, int piece) {
  const SizeArgument wanted{size, piece};
  const auto index = std::ranges::find(arguments_, wanted) - arguments_.begin();
  if (index == std::ssize(arguments_)) {
    arguments_.push_back(wanted);
  }
  return {"s" + std::to_string(index)};
}

bool IndexWriter::is_multiple_of_lanes(const Size& size) {
  if (size.factor % lanes_ == 0 || assume_ == Assume::kEverything) {
    return true;
  }
  if (size.symbols.empty() || assume_ == Assume::kNothing) {
    return false;
  }
  assumed_multiples_.push_back(size);
  return true;
}

Code IndexWriter::derive(const char* type, const std::string& pattern, const Code& index,
                         const Size& size, Spread spread, const Code& other) {
  const LaneWriter::Operands operands = {index, argument(size), other};
  const bool is_regular = writer_.spread_of(index) == Spread::kConsecutive &&
                          writer_.spread_of(other) == Spread::kSame && is_multiple_of_lanes(size);
  return is_regular ? writer_.define_once(type, pattern, operands, spread)
                    : writer_.define(type, pattern, operands);
}

Code IndexWriter::quotient(const Code& source, const Size& divisor) {
  return divisor.is(1) ? source : derive("int", "$0 / $1", source, divisor, Spread::kSame);
}

Code IndexWriter::value_of(const Coordinate& coordinate) {
  Code whole = quotient(coordinate.source, coordinate.divisor);
  if (!coordinate.modulus) {
    return whole;
  }
  const Code higher = quotient(coordinate.source, coordinate.divisor * *coordinate.modulus);
  return derive("int", "$0 - $2 * $1", whole, *coordinate.modulus, Spread::kConsecutive, higher);
}

Coordinate IndexWriter::flatten(std::span<const Coordinate> coordinates,
                                std::span<const Size> shape) {
  std::vector<std::pair<Coordinate, Size>> digits;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Coordinate& next = coordinates[axis];
    if (shape[axis].is(1) || (digits.empty() && next.is_zero())) {
      continue;
    }
    if (digits.empty() || !can_be_joined(digits.back().first, next, shape[axis])) {
      digits.emplace_back(next, shape[axis]);
      continue;
    }
    auto& [joined, size] = digits.back();
    joined.divisor = next.divisor;
    joined.modulus = joined.modulus ? std::optional(*joined.modulus * shape[axis]) : std::nullopt;
    size = size * shape[axis];
  }

  Coordinate index = digits.empty() ? Coordinate() : digits.front().first;
  for (size_t place = 1; place < digits.size(); ++place) {
    const auto& [digit, size] = digits[place];
    const Code higher = value_of(index);
    index = {derive("int", "$2 * $1 + $0", value_of(digit), size, Spread::kConsecutive, higher)};
  }
  return index;
}

Coordinates IndexWriter::split(Coordinate index, std::span<const Size> shape) {
  Coordinates digits(shape.size());
  const auto is_long = [](const Size& size) { return !size.is(1); };
  const auto first = std::ranges::find_if(shape, is_long) - shape.begin();
  if (index.is_zero() || first == std::ssize(shape)) {
    return digits;
  }
  if (std::ranges::count_if(shape, is_long) == 1) {
    digits[first] = index;
    return digits;
  }

  if (index.modulus && *index.modulus != product(shape)) {
    index = {value_of(index)};
  }
  for (auto axis = std::ssize(shape) - 1; axis >= first; --axis) {
    if (is_long(shape[axis])) {
      const bool wraps = axis > first || index.modulus;
      digits[axis] = {index.source, index.divisor,
                      wraps ? std::optional(shape[axis]) : std::nullopt};
      index.divisor = index.divisor * shape[axis];
    }
  }
  return digits;
}

// Only the axes that change are mixed, in groups that are as small as they can be.
Coordinates IndexWriter::reshape(const Coordinates& coordinates, const Sizes& from,
                                 const Sizes& to) {
  const auto kept = std::ranges::mismatch(from, to).in1 - from.begin();
  Coordinates result(coordinates.begin(), coordinates.begin() + kept);
  result.resize(to.size());

  auto from_end = std::ssize(from);
  auto to_end = std::ssize(to);
  while (from_end > kept && to_end > kept) {
    auto from_begin = from_end - 1;
    auto to_begin = to_end - 1;
    Size from_count = from[from_begin];
    Size to_count = to[to_begin];
    while (from_count != to_count && (from_begin > kept || to_begin > kept)) {
      if (to_begin == kept || (from_begin > kept && !to_count.divides(from_count))) {
        from_count = from_count * from[--from_begin];
      } else {
        to_count = to_count * to[--to_begin];
      }
    }

    const Coordinate index =
        flatten(std::span(coordinates).subspan(from_begin, from_end - from_begin),
                std::span(from).subspan(from_begin, from_end - from_begin));
    std::ranges::copy(split(index, std::span(to).subspan(to_begin, to_end - to_begin)),
                      result.begin() + to_begin);
    from_end = from_begin;
    to_end = to_begin;
  }
  return result;
}

Coordinates IndexWriter::broadcast(const Coordinates& coordinates, const Sizes& shape,
                                   const Sizes& operand) {
  const size_t skipped = shape.size() - operand.size();
  Coordinates result(operand.size());
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    const Size& size = operand[axis];
    const Coordinate& coordinate = coordinates[skipped + axis];
    if (size.is(1)) {
      continue;
    }

    // An open size may turn out to be 1.
    const bool is_certain = size.symbols.empty() || size == shape[skipped + axis];
    result[axis] = is_certain ? coordinate
                              : Coordinate{derive("int", "$1 == 1 ? 0 : $0", value_of(coordinate),
                                                  size, Spread::kConsecutive)};
  }
  return result;
}

Coordinate IndexWriter::advance(const Coordinate& coordinate, const Size& start, int64_t step) {
  if (step != 1) {
    return {writer_.define("int", "$1 + $0 * $2",
                           {value_of(coordinate), argument(start), argument({step})})};
  }
  return start.is(0) ? coordinate
                     : Coordinate{derive("int", "$0 + $1", value_of(coordinate), start,
                                         Spread::kConsecutive)};
}

Coordinate IndexWriter::rewind(const Coordinate& coordinate, const Size& start) {
  return start.is(0) ? coordinate
                     : Coordinate{derive("int", "$0 - $1", value_of(coordinate), start,
                                         Spread::kConsecutive)};
}

Code IndexWriter::is_below(const Coordinate& coordinate, const Size& bound) {
  return derive("bool", "uint32($0) < uint32($1)", value_of(coordinate), bound, Spread::kSame);
}

}  // namespace mini_infer::cuda_packs::formula
