// NumPy's arrays of text, whose elements all have one width and are padded with zeros.
#pragma once

#include <optional>
#include <string>

#include "mini_infer/core/tensor.h"

namespace mini_infer {

// One of the types that NumPy spells as U12, for UTF-32, or S12, for bytes.
struct NpyText {
  bool is_unicode = true;
  size_t characters = 0;

  // None for a code of any other kind.
  static std::optional<NpyText> parse(std::string_view code);

  // The narrowest that holds these strings.
  static NpyText fitting(const Tensor& strings);

  std::string code() const;
  size_t character_bytes() const { return is_unicode ? sizeof(char32_t) : 1; }
  size_t element_bytes() const { return characters * character_bytes(); }

  // The bytes are little-endian and row-major.
  Tensor decode(std::string_view bytes, const Shape& shape) const;
  std::string encode(const Tensor& strings) const;
};

}  // namespace mini_infer
