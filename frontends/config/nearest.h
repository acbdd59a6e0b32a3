// Help for a misspelt name.
#pragma once

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "host/core/text.h"

namespace mini_infer {

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

inline size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);

  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == b[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

// Null if none is near enough to have been meant.
inline const std::string* nearest(std::string_view given, const std::vector<std::string>& choices) {
  const std::string* best = nullptr;
  size_t shortest = std::max<size_t>(given.size() * 2 / 5, 2) + 1;
  for (const std::string& choice : choices) {
    const size_t distance = edit_distance(lower_case(given), lower_case(choice));
    if (distance < shortest) {
      shortest = distance;
      best = &choice;
    }
  }
  return best;
}

// One wrong letter, or letters in the wrong order. "base" is near to "name", but no slip for it.
inline bool is_slip_for_one_of(std::string_view given, const std::vector<std::string>& choices) {
  const std::string lower = lower_case(given);
  return std::ranges::any_of(choices, [&](const std::string& choice) {
    return edit_distance(lower, choice) <= 1 || std::ranges::is_permutation(lower, choice);
  });
}

// A sentence that names the nearest choice, or all of them if none is near.
inline std::string suggestion(std::string_view given, const std::vector<std::string>& choices) {
  if (const std::string* meant = nearest(given, choices)) {
    return "Did you mean '" + *meant + "'?";
  }
  return choices.empty() ? "There are none." : "Choose from: " + join(choices) + ".";
}

}  // namespace mini_infer
