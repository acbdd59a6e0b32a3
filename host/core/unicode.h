// Names come from models and file systems, so they may hold any bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "mini_infer/core/status.h"

namespace mini_infer {

// Removes the first character from a text that is not empty. Where that is no valid UTF-8, it
// removes one byte and returns nothing.
MINI_INFER_API std::optional<char32_t> take_character(std::string_view& text);

// These give nothing for a text that is no valid Unicode.
MINI_INFER_API std::optional<std::u32string> to_utf32(std::string_view text);
MINI_INFER_API std::optional<std::string> to_utf8(std::u32string_view text);

// Whether a terminal would obey the character rather than show it.
MINI_INFER_API bool is_control(char32_t character);

// Valid UTF-8 that is safe on a terminal: controls and stray bytes are spelt out, as in `\x1b`.
// Line feeds stay only if asked for.
MINI_INFER_API std::string printable(std::string_view text, bool keep_lines = false);

}  // namespace mini_infer
