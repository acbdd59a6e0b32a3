// Files that name a classifier's classes, in the forms in which models come with them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mini_infer {

// A name for each class, in the order of the model's scores.
std::vector<std::string> read_labels(const std::string& path);

// The rest is shared by the readers of the forms.

struct NumberedLabel {
  size_t number = 0;
  std::string name;
};

// Fails unless the numbers count from 0 or from 1, without a gap or a repeat.
std::vector<std::string> in_class_order(std::vector<NumberedLabel> labels);

// Nothing unless the text is all digits.
std::optional<size_t> class_number(std::string_view text);

std::string_view without_blanks(std::string_view text);

// Whether the text starts as a list or a map does, in JSON or in Python.
bool is_label_literal(std::string_view text);

std::vector<std::string> labels_in_literal(std::string_view text);
std::vector<std::string> labels_in_yaml(const std::string& text);

// One label on each line, with or without a number, or a table. In a spreadsheet's file, quotes and
// a heading are expected even without numbers.
std::vector<std::string> labels_in_lines(std::string_view text, bool is_spreadsheet);

}  // namespace mini_infer
