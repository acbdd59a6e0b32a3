// What the operators on text share.
#pragma once

#include <span>

#include "mini_infer/sdk/strings.h"
#include "plugin_packs/common/cpu/shared_operator.h"

namespace mini_infer::cpu_packs {

void require_strings(Node node, int input);

inline std::span<const String> strings_of(const Tensor& tensor) {
  return {tensor.data<String>(), static_cast<size_t>(tensor.size())};
}

// Removes the first character of a text that is not empty, and returns it. Fails unless it is
// UTF-8.
char32_t take_character(std::string_view& text);

void append_character(char32_t character, std::string& text);

// Fails unless the text is UTF-8.
int64_t count_characters(std::string_view text);

}  // namespace mini_infer::cpu_packs
