#include "frontends/importers/npy_strings.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "host/core/error.h"
#include "host/core/unicode.h"

namespace mini_infer {

std::optional<NpyText> NpyText::parse(std::string_view code) {
  if (!code.starts_with('U') && !code.starts_with('S')) {
    return std::nullopt;
  }

  uint32_t characters = 0;
  const char* end = code.data() + code.size();
  const auto parsed = std::from_chars(code.data() + 1, end, characters);
  if (parsed.ec != std::errc() || parsed.ptr != end || characters == 0) {
    return std::nullopt;
  }
  return NpyText{code.starts_with('U'), characters};
}

NpyText NpyText::fitting(const Tensor& strings) {
  NpyText unicode{true, 1};
  NpyText bytes{false, 1};
  bool all_are_unicode = true;

  for (const String string : strings.elements<const String>()) {
    const std::optional<std::u32string> characters = to_utf32(string.view());
    all_are_unicode = all_are_unicode && characters;
    unicode.characters = std::max(unicode.characters, characters ? characters->size() : 0);
    bytes.characters = std::max(bytes.characters, string.view().size());
  }
  return all_are_unicode ? unicode : bytes;
}

std::string NpyText::code() const {
  return fmt::format("{}{}", is_unicode ? 'U' : 'S', characters);
}

Tensor NpyText::decode(std::string_view bytes, const Shape& shape) const {
  std::vector<std::string> texts;
  for (; !bytes.empty(); bytes.remove_prefix(element_bytes())) {
    std::optional<std::string> text(bytes.substr(0, element_bytes()));
    if (is_unicode) {
      std::u32string wide(characters, U'\0');
      std::memcpy(wide.data(), bytes.data(), element_bytes());
      text = to_utf8(wide);
    }
    if (!text) {
      refuse("its string {} is no valid Unicode", texts.size());
    }

    text->erase(text->find_last_not_of('\0') + 1);
    texts.push_back(std::move(*text));
  }
  return Tensor::of_strings(shape, {texts.begin(), texts.end()}).value();
}

std::string NpyText::encode(const Tensor& strings) const {
  std::string bytes(strings.size() * element_bytes(), '\0');
  char* element = bytes.data();

  for (const String string : strings.elements<const String>()) {
    if (is_unicode) {
      const std::u32string wide = to_utf32(string.view()).value();
      const auto bytes = std::as_bytes(std::span(wide));
      std::memcpy(element, bytes.data(), bytes.size());
    } else {
      std::ranges::copy(string.view(), element);
    }
    element += element_bytes();
  }
  return bytes;
}

}  // namespace mini_infer
