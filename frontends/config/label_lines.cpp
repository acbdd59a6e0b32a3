// Labels with a line for each: plain, numbered, or as the rows of a table.
//
// A name may itself hold commas or start with a number, as "tench, Tinca tinca" and "1 star" do. So
// a line is taken apart only if the whole file shows that it should be.
#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "frontends/config/labels.h"
#include "frontends/config/nearest.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

using Cells = std::vector<std::string>;
using Labels = std::vector<std::string>;

// In lower case and without separators. The earlier wins, where a table has several.
constexpr std::array kNameHeadings = {"displayname", "classname", "labelname", "categoryname",
                                      "name",        "label",     "class",     "category",
                                      "names",       "labels",    "classes"};
constexpr std::array kNumberHeadings = {"index",   "idx",     "classindex", "labelindex",
                                        "classid", "labelid", "categoryid", "id",
                                        "number",  "no",      "label",      "class"};

std::string heading_of(std::string_view cell) {
  return join(split(lower_case(cell), " _-.#"), "");
}

template <class Headings>
bool is_among(const Headings& headings, std::string_view cell) {
  return std::ranges::count(headings, heading_of(cell)) > 0;
}

bool is_heading_row(const Cells& row) {
  return std::ranges::any_of(row,
                             [](const std::string& cell) {
                               return is_among(kNameHeadings, cell) ||
                                      is_among(kNumberHeadings, cell);
                             }) &&
         std::ranges::none_of(row, [](const auto& cell) { return class_number(cell).has_value(); });
}

// As in CSV: quotes protect separators, and two quotes within them stand for one.
Cells cells_of(std::string_view line, char separator) {
  Cells cells(1);
  bool is_quoted = false;
  bool is_at_start = true;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (is_quoted && line.substr(at).starts_with("\"\"")) {
      cells.back() += line[at++];
    } else if (letter == '"' && (is_quoted || is_at_start)) {
      is_quoted = !is_quoted;
    } else if (letter == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
    is_at_start = !is_quoted && (letter == separator || (is_at_start && letter == ' '));
  }

  for (std::string& cell : cells) {
    cell = std::string(without_blanks(cell));
  }
  while (!cells.empty() && cells.back().empty()) {
    cells.pop_back();
  }
  return cells;
}

// 'tench', or "tench", each perhaps with a comma behind it.
std::string without_quotes(std::string_view name) {
  const std::string_view quoted = name.substr(0, name.size() - (name.ends_with(',') ? 1 : 0));
  if (quoted.size() < 2 || quoted.front() != quoted.back()) {
    return std::string(name);
  }
  if (quoted.front() == '"') {
    return join(cells_of(quoted, '\n'));
  }
  return std::string(quoted.front() == '\'' ? quoted.substr(1, quoted.size() - 2) : name);
}

// Most of the numbers that would count the labels are there. A gap is then a fault to report.
bool are_counted(const std::vector<NumberedLabel>& labels) {
  std::set<size_t> numbers;
  for (const NumberedLabel& label : labels) {
    if (label.number <= labels.size()) {
      numbers.insert(label.number);
    }
  }
  return labels.size() > 1 && numbers.size() * 4 > labels.size() * 3;
}

// Counting by position instead would give the wrong classes if the lines are out of order.
void require_no_stray_line(size_t numbered, const std::vector<std::string>& strays) {
  if (!strays.empty() && numbered >= 4 * strays.size()) {
    refuse("the line '{}' has no class number, though {} others do", strays.front(), numbered);
  }
}

// "0 tench", "0: tench", "0,tench", "0. tench", "0) tench", "0 - tench", "[0] tench" and the like.
std::optional<NumberedLabel> numbered_line(std::string_view line) {
  line = without_blanks(line);
  line.remove_prefix(line.starts_with('[') ? 1 : 0);
  const size_t digits = std::min(line.find_first_not_of("0123456789"), line.size());
  const std::optional<size_t> number = class_number(line.substr(0, digits));

  const std::string_view rest = line.substr(digits);
  std::string_view name = without_blanks(rest);
  const bool has_mark =
      !name.empty() && std::string_view(":,;=|.)]").find(name.front()) != name.npos;
  if (has_mark || name.starts_with("- ")) {
    name = without_blanks(name.substr(1));
  }

  // "1st" and "1.5" are names.
  const bool is_decimal = rest.size() > 1 && rest[0] == '.' && class_number(rest.substr(1, 1));
  if (!number || name.empty() || name.size() == rest.size() || is_decimal) {
    return std::nullopt;
  }
  return NumberedLabel{*number, without_quotes(name)};
}

std::optional<Labels> numbered_lines(std::span<const std::string> lines) {
  while (!lines.empty() &&
         (lines.front().starts_with('#') || is_heading_row(split(lines.front(), " \t:,;|")))) {
    lines = lines.subspan(1);
  }

  std::vector<NumberedLabel> labels;
  std::set<std::string> names;
  std::vector<std::string> strays;
  for (const std::string& line : lines) {
    if (const std::optional<NumberedLabel> label = numbered_line(line)) {
      labels.push_back(*label);
      names.insert(label->name);
    } else {
      strays.push_back(line);
    }
  }

  // In "1 star", "2 stars", "3 stars" it is the number that tells the names apart.
  const bool needs_its_numbers = names.size() * 10 < labels.size() * 7;
  if (!are_counted(labels) || needs_its_numbers) {
    return std::nullopt;
  }
  require_no_stray_line(labels.size(), strays);
  return strays.empty() ? std::optional(in_class_order(std::move(labels))) : std::nullopt;
}

class LabelTable {
 public:
  LabelTable(const std::vector<std::string>& lines, char separator) {
    for (const std::string& line : lines) {
      if (Cells row = cells_of(line, separator); !row.empty()) {
        rows_.push_back(std::move(row));
      }
    }

    // A title may stand above the headings.
    constexpr size_t kMostTitleRows = 4;
    const auto top_end = rows_.begin() + std::min(kMostTitleRows + 1, rows_.size());
    const auto heading =
        std::find_if(rows_.begin(), top_end, [](const Cells& row) { return row.size() > 1; });
    if (heading != top_end && is_heading_row(*heading)) {
      headings_ = *heading;
      rows_.erase(rows_.begin(), heading + 1);
    }
  }

  // Nothing if neither headings nor class numbers show that this is a table.
  std::optional<Labels> labels() const {
    const size_t width = !headings_.empty() ? headings_.size()
                         : rows_.empty()    ? 0
                                            : rows_[0].size();
    const auto is_ragged = [&](const Cells& row) {
      return row.size() > width || (row.size() < width && headings_.empty());
    };
    if (width < 2 || rows_.empty() || std::ranges::any_of(rows_, is_ragged)) {
      return std::nullopt;
    }

    std::vector<size_t> number_columns;
    std::vector<size_t> other_columns;
    for (size_t column = 0; column < width; ++column) {
      (counts_the_rows(column) ? number_columns : other_columns).push_back(column);
    }
    if (number_columns.empty() && headings_.empty()) {
      return std::nullopt;
    }

    // A column of digits may also be the names, as it is for MNIST.
    if (other_columns.empty()) {
      other_columns.push_back(number_columns.back());
      number_columns.pop_back();
    }
    const size_t names = choose(other_columns, kNameHeadings, "names");
    const std::optional<size_t> numbers =
        number_columns.empty() ? std::nullopt
                               : std::optional(choose(number_columns, kNumberHeadings, "numbers"));

    std::vector<NumberedLabel> labels;
    labels.reserve(rows_.size());
    for (const Cells& row : rows_) {
      labels.push_back({numbers ? class_number(row[*numbers]).value_or(0) : labels.size(),
                        names < row.size() ? row[names] : ""});
    }
    return in_class_order(std::move(labels));
  }

  bool has_headings() const { return !headings_.empty(); }

 private:
  bool counts_the_rows(size_t column) const {
    std::vector<NumberedLabel> numbers;
    std::vector<std::string> strays;
    for (const Cells& row : rows_) {
      if (const auto number = column < row.size() ? class_number(row[column]) : std::nullopt) {
        numbers.push_back({*number});
      } else {
        strays.push_back(join(row));
      }
    }

    if (!are_counted(numbers)) {
      return false;
    }
    require_no_stray_line(numbers.size(), strays);
    return strays.empty();
  }

  template <class Headings>
  size_t choose(const std::vector<size_t>& columns, const Headings& wanted,
                std::string_view what) const {
    for (const char* heading : wanted) {
      for (const size_t column : columns) {
        if (column < headings_.size() && heading_of(headings_[column]) == heading) {
          return column;
        }
      }
    }

    if (columns.size() > 1) {
      refuse("has {} columns that may hold the classes' {}: head the right one `{}`",
             columns.size(), what, what == "names" ? "name" : "index");
    }
    return columns.front();
  }

  Cells headings_;
  std::vector<Cells> rows_;
};

Labels plain_lines(const std::vector<std::string>& lines, bool is_spreadsheet) {
  Labels labels;
  for (const std::string& line : lines) {
    labels.emplace_back(without_blanks(line));
  }

  if (labels.size() == 1) {
    return cells_of(labels.front(), ',');
  }

  const auto is_quoted = [](const std::string& label) { return without_quotes(label) != label; };
  if (is_spreadsheet || std::ranges::all_of(labels, is_quoted)) {
    std::ranges::transform(labels, labels.begin(), without_quotes);
  }
  if (is_spreadsheet && !labels.empty() && is_among(kNameHeadings, labels.front())) {
    labels.erase(labels.begin());
  }
  return labels;
}

}  // namespace

std::vector<std::string> labels_in_lines(std::string_view text, bool is_spreadsheet) {
  std::vector<std::string> lines = split(text, "\r\n");
  std::erase_if(lines, [](const std::string& line) { return without_blanks(line).empty(); });

  // Outside a spreadsheet, "0,tench, Tinca tinca" is a number and one name, unless headings say
  // otherwise.
  const std::optional<Labels> numbered = is_spreadsheet ? std::nullopt : numbered_lines(lines);
  for (const char separator : {'\t', ';', ',', '|'}) {
    const LabelTable table(lines, separator);
    if (const auto labels = !numbered || table.has_headings() ? table.labels() : std::nullopt) {
      return *labels;
    }
  }

  if (const auto labels = numbered ? numbered : numbered_lines(lines)) {
    return *labels;
  }
  return plain_lines(lines, is_spreadsheet);
}

}  // namespace mini_infer
