#include "host/core/unicode.h"

#include <fmt/core.h>

#include <boost/locale/utf.hpp>

namespace mini_infer {

std::optional<char32_t> take_character(std::string_view& text) {
  namespace utf = boost::locale::utf;

  const char* next = text.data();
  const utf::code_point character = utf::utf_traits<char>::decode(next, next + text.size());
  if (character == utf::illegal || character == utf::incomplete) {
    text.remove_prefix(1);
    return std::nullopt;
  }

  text.remove_prefix(next - text.data());
  return character;
}

std::optional<std::u32string> to_utf32(std::string_view text) {
  std::u32string wide;
  while (!text.empty()) {
    const std::optional<char32_t> character = take_character(text);
    if (!character) {
      return std::nullopt;
    }
    wide += *character;
  }
  return wide;
}

std::optional<std::string> to_utf8(std::u32string_view text) {
  namespace utf = boost::locale::utf;

  std::string bytes;
  for (const char32_t character : text) {
    if (!utf::is_valid_codepoint(character)) {
      return std::nullopt;
    }
    utf::utf_traits<char>::encode(character, std::back_inserter(bytes));
  }
  return bytes;
}

bool is_control(char32_t character) {
  const bool reorders_text =
      (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
  return character < ' ' || (character >= 0x7f && character <= 0x9f) || reorders_text;
}

std::string printable(std::string_view text, bool keep_lines) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = take_character(text);
    const std::string_view bytes = before.substr(0, before.size() - text.size());

    if (character && (!is_control(*character) || (keep_lines && character == '\n'))) {
      shown += bytes;
    } else if (bytes.size() == 1) {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(bytes.front()));
    } else {
      shown += fmt::format("\\u{:04x}", static_cast<uint32_t>(*character));
    }
  }
  return shown;
}

}  // namespace mini_infer
