#include "frontends/config/labels.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>

#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/unicode.h"

namespace mini_infer {
namespace {

// Windows' "Unicode" is UTF-16, and says so in its first two bytes.
std::string as_utf8(std::string_view bytes) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) {
    return std::string(bytes);
  }

  const size_t high = bytes.starts_with('\xff') ? 1 : 0;
  std::u16string units;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + high]) << 8 |
                                   static_cast<uint8_t>(bytes[at + 1 - high]));
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

std::string read_label_text(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

  const std::string text = as_utf8(read_file(path));
  size_t line = 1;
  for (std::string_view rest = text; !rest.empty();) {
    const std::optional<char32_t> character = take_character(rest);
    if (character == U'\0') {
      refuse("line {} holds a zero byte, as UTF-16 does: save the file as UTF-8 text", line);
    }
    if (!character) {
      refuse("line {} is not UTF-8 text, but perhaps Windows-1252: save the file as UTF-8", line);
    }
    line += character == U'\n' ? 1 : 0;
  }
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  const std::string text = read_label_text(path);
  const std::string extension = extension_of(path);

  std::vector<std::string> labels;
  if (extension == ".yaml" || extension == ".yml") {
    labels = labels_in_yaml(text);
  } else if (extension == ".json" || is_label_literal(text)) {
    labels = labels_in_literal(text);
  } else {
    labels = labels_in_lines(text, extension == ".csv" || extension == ".tsv");
  }

  if (labels.empty()) {
    refuse("holds no labels");
  }
  return labels;
}

std::vector<std::string> in_class_order(std::vector<NumberedLabel> labels) {
  std::ranges::stable_sort(labels, {}, &NumberedLabel::number);
  const size_t first = labels.empty() ? 0 : std::min<size_t>(labels.front().number, 1);

  std::vector<std::string> names;
  for (NumberedLabel& label : labels) {
    const size_t expected = first + names.size();
    if (label.number < expected) {
      refuse("gives the number {} to both '{}' and '{}'", label.number, names.back(), label.name);
    }
    if (label.number > expected) {
      refuse("has no label with the number {}: name every class, even an unused one", expected);
    }
    names.push_back(std::move(label.name));
  }
  return names;
}

std::optional<size_t> class_number(std::string_view text) {
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";

  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace mini_infer
