#include "plugin_packs/common/cpu/number_text.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "mini_infer/sdk/error.h"

namespace mini_infer::cpu_packs {
namespace {

constexpr size_t kMostShownBytes = 64;

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }

  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhitespace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

double parse_float(std::string_view text) {
  const std::optional<double> number = parse_whole<double>(text);
  sdk::require(number.has_value(), "the string '", text.substr(0, kMostShownBytes),
               "' is no number that a double can hold");
  return *number;
}

int64_t parse_integer(std::string_view text) {
  if (const auto number = parse_whole<int64_t>(text)) {
    return *number;
  }
  if (const auto number = parse_whole<uint64_t>(text)) {
    return static_cast<int64_t>(*number);
  }

  const double number = parse_float(text);
  sdk::require(std::abs(number) < 0x1p63, "the string '", text.substr(0, kMostShownBytes),
               "' is no number that an integer can hold");
  return static_cast<int64_t>(number);
}

}  // namespace mini_infer::cpu_packs
