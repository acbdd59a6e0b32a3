// Numbers that are given as text. Whitespace around one is ignored, and any other text is refused.
#pragma once

#include <cstdint>
#include <string_view>

namespace mini_infer::cpu_packs {

inline constexpr std::string_view kWhitespace = " \t\n\v\f\r";

std::string_view trimmed(std::string_view text);

double parse_float(std::string_view text);

// A fraction is dropped. A number that only uint64 holds keeps its bits.
int64_t parse_integer(std::string_view text);

}  // namespace mini_infer::cpu_packs
