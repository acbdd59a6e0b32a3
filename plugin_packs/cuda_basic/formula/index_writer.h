// The arithmetic of indices in a generated kernel. Every size is an argument of the kernel, so one
// kernel serves all shapes, and all layers that differ only in their sizes.
#pragma once

#include <optional>

#include "plugin_packs/cuda_basic/formula/lane_writer.h"

namespace mini_infer::cuda_packs::formula {

using expression::Size;
using expression::Sizes;

// source / divisor % modulus. It is written out only when it is needed, because the digits of one
// index mostly come together again: then neither the division nor the multiplication is done.
struct Coordinate {
  Code source{"0"};
  Size divisor;
  std::optional<Size> modulus;

  bool is_zero() const { return source.text == "0"; }
};

using Coordinates = std::vector<Coordinate>;

// Tells the coordinates from all others.
std::string key_of(const Coordinates& coordinates);

// A size, counted in pieces of which the last may be incomplete.
struct SizeArgument {
  Size size;
  int piece = 1;

  bool operator==(const SizeArgument&) const = default;
};

// Which sizes are taken for multiples of the lanes, beside those that provably are.
enum class Assume { kNothing, kOpenSizes, kEverything };

class IndexWriter {
 public:
  IndexWriter(LaneWriter& writer, int lanes, Assume assume)
      : writer_(writer), lanes_(lanes), assume_(assume) {}

  const std::vector<SizeArgument>& arguments() const { return arguments_; }
  const Sizes& assumed_multiples() const { return assumed_multiples_; }

  Code argument(const Size& size, int piece = 1);
  bool is_multiple_of_lanes(const Size& size);

  Code value_of(const Coordinate& coordinate);

  // Between the coordinates in a shape and the index in row-major order.
  Coordinate flatten(std::span<const Coordinate> coordinates, std::span<const Size> shape);
  Coordinates split(Coordinate index, std::span<const Size> shape);

  // The same element in another shape.
  Coordinates reshape(const Coordinates& coordinates, const Sizes& from, const Sizes& to);

  // The element of an operand that is broadcast to `shape`.
  Coordinates broadcast(const Coordinates& coordinates, const Sizes& shape, const Sizes& operand);

  // start + step * coordinate, and coordinate - start.
  Coordinate advance(const Coordinate& coordinate, const Size& start, int64_t step);
  Coordinate rewind(const Coordinate& coordinate, const Size& start);

  // Whether 0 <= coordinate < bound.
  Code is_below(const Coordinate& coordinate, const Size& bound);

 private:
  Code quotient(const Code& source, const Size& divisor);

  // If $0 is consecutive and the size is a multiple of the lanes, the result has the given spread,
  // and is computed once. $1 is the size, and $2 is `other`, which must be the same in all lanes.
  Code derive(const char* type, const std::string& pattern, const Code& index, const Size& size,
              Spread spread, const Code& other = {});

  LaneWriter& writer_;
  int lanes_;
  Assume assume_;
  std::vector<SizeArgument> arguments_;
  Sizes assumed_multiples_;
};

}  // namespace mini_infer::cuda_packs::formula
