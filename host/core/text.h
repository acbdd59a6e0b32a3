// Lists in messages and in settings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mini_infer {

template <class Range, class ToText>
std::string join(const Range& items, std::string_view separator, const ToText& to_text) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += before;
    text += to_text(item);
    before = separator;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](std::string_view item) { return item; });
}

// Leaves out empty parts.
inline std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    parts.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

}  // namespace mini_infer
