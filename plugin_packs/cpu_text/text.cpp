#include "plugin_packs/cpu_text/text.h"

#include <boost/locale/utf.hpp>

namespace mini_infer::cpu_packs {

namespace utf = boost::locale::utf;

void require_strings(Node node, int input) {
  const Value value = node.input(input);
  require(value.dtype() == DataType::kString, "input ", input, " ('", value.name(), "') is ",
          value.dtype(), ", but must be string");
}

char32_t take_character(std::string_view& text) {
  const char* next = text.data();
  const utf::code_point character = utf::utf_traits<char>::decode(next, next + text.size());
  require(character != utf::illegal && character != utf::incomplete,
          "a string of the input is not valid UTF-8");

  text.remove_prefix(next - text.data());
  return character;
}

void append_character(char32_t character, std::string& text) {
  utf::utf_traits<char>::encode(character, std::back_inserter(text));
}

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) {
    take_character(text);
  }
  return count;
}

}  // namespace mini_infer::cpu_packs
