// The operators that cut each string into tokens, along a new last axis.
#include <utility>

#include "plugin_packs/common/cpu/number_text.h"
#include "plugin_packs/cpu_text/pattern.h"
#include "plugin_packs/cpu_text/text.h"

namespace mini_infer::cpu_packs {
namespace {

using Tokens = std::vector<std::string_view>;

void set_token_output(ShapeContext& node) {
  require_strings(node, 0);
  Shape shape = node.input(0).shape();
  shape.push_back(node.late_dim());
  node.set_output(0, DataType::kString, shape);
}

// Output 0 gets a row for each string of the input, and is as wide as the longest.
void write_tokens(const Call& call, const std::vector<Tokens>& rows, std::string_view padding) {
  int64_t width = 0;
  for (const Tokens& row : rows) {
    width = max(width, std::ssize(row));
  }
  Integers dims = call.input(0).dims().to_vector();
  dims.push_back(width);

  auto* y = call.allocate_output(0, dims).data<String>();
  const String pad = make_string(call, padding);
  for (const Tokens& row : rows) {
    for (const std::string_view token : row) {
      *y++ = make_string(call, token);
    }
    y = std::fill_n(y, width - std::ssize(row), pad);
  }
}

class StringSplit {
 public:
  struct Param {
    std::string delimiter;
    int64_t maxsplit = -1;

    void fields(Fields& field) {
      field("delimiter", delimiter);
      field("maxsplit", maxsplit);
    }
  };

  static void infer(ShapeContext& node) {
    set_token_output(node);
    node.set_output(1, DataType::kInt64, node.input(0).shape());
  }

  StringSplit(Node /*node*/, Param param) : param_(std::move(param)) {}

  void run(const Call& call) const {
    std::vector<Tokens> rows;
    for (const String text : strings_of(call.input(0))) {
      rows.push_back(split(text.view()));
    }
    write_tokens(call, rows, "");
    std::ranges::transform(rows, call.output(1).data<int64_t>(), std::ranges::ssize);
  }

 private:
  // Without a delimiter, any run of whitespace is one.
  Tokens split(std::string_view text) const {
    const std::string& delimiter = param_.delimiter;
    text = delimiter.empty() ? trimmed(text) : text;
    if (text.empty()) {
      return {};
    }

    Tokens tokens;
    while (std::ssize(tokens) != param_.maxsplit) {
      const size_t end = delimiter.empty() ? text.find_first_of(kWhitespace) : text.find(delimiter);
      if (end == std::string_view::npos) {
        break;
      }
      tokens.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter.size());
      text = delimiter.empty() ? trimmed(text) : text;
    }
    tokens.push_back(text);
    return tokens;
  }

  Param param_;
};

// ONNX Runtime's own operator, which scikit-learn's text vectorisers are converted to.
class Tokenizer {
 public:
  struct Param {
    bool mark = false;
    int64_t mincharnum = 1;
    std::string pad_value;
    std::vector<std::string> separators;
    std::string tokenexp;

    void fields(Fields& field) {
      field.required("mark", mark);
      field.required("mincharnum", mincharnum);
      field.required("pad_value", pad_value);
      field("separators", separators);
      field("tokenexp", tokenexp);
    }
  };

  static void infer(ShapeContext& node) {
    require_rank(node, 0, 1, 2);
    set_token_output(node);
  }

  Tokenizer(Node /*node*/, const Param& param) : param_(param) {
    require(!param.separators.empty() || !param.tokenexp.empty(),
            "it needs separators or tokenexp");
    require(param.mincharnum > 0, "mincharnum must be positive");

    if (param.separators.empty() ? param.tokenexp == "."
                                 : param.separators == std::vector<std::string>{""}) {
      require(param.mincharnum == 1, "mincharnum must be 1 where each character is a token");
    } else if (param.separators.empty()) {
      token_.emplace(param.tokenexp);
    } else {
      for (const std::string& separator : param.separators) {
        separators_.emplace_back(separator);
      }
    }
  }

  void run(const Call& call) const {
    const std::span<const String> texts = strings_of(call.input(0));
    std::vector<Tokens> rows(texts.size());
    call.parallel_for(std::ssize(rows), [&](int64_t row, int /*worker*/) {
      rows[row] = tokenize(texts[row].view());
    });

    if (param_.mark && !std::ranges::all_of(rows, &Tokens::empty)) {
      for (Tokens& row : rows) {
        row.insert(row.begin(), kStartOfText);
        row.push_back(kEndOfText);
      }
    }
    write_tokens(call, rows, param_.pad_value);
  }

 private:
  static constexpr std::string_view kStartOfText = "\x02";
  static constexpr std::string_view kEndOfText = "\x03";

  Tokens tokenize(std::string_view text) const {
    if (count_characters(text) == 0) {
      return {};
    }
    if (token_) {
      return matches(text);
    }
    return separators_.empty() ? characters(text) : parts(text);
  }

  bool is_long_enough(std::string_view token) const {
    return count_characters(token) >= param_.mincharnum;
  }

  // Past the end of the text, if no character starts there.
  static size_t after_character(std::string_view text, size_t start) {
    std::string_view rest = text.substr(start);
    if (rest.empty()) {
      return start + 1;
    }
    take_character(rest);
    return text.size() - rest.size();
  }

  static Tokens characters(std::string_view text) {
    Tokens tokens;
    for (size_t start = 0; start < text.size(); start += tokens.back().size()) {
      tokens.push_back(text.substr(start, after_character(text, start) - start));
    }
    return tokens;
  }

  Tokens matches(std::string_view text) const {
    Tokens tokens;
    for (size_t start = 0; start < text.size();) {
      const std::optional<std::string_view> match = token_->find(text, start);
      if (!match) {
        break;
      }

      const size_t position = match->data() - text.data();
      if (is_long_enough(*match)) {
        tokens.push_back(*match);
        start = position + match->size();
      } else {
        start = after_character(text, position);
      }
    }
    return tokens;
  }

  // Each separator cuts what those before it have left.
  Tokens parts(std::string_view text) const {
    Tokens tokens = {text};
    for (const Pattern& separator : separators_) {
      for (const std::string_view part : std::exchange(tokens, {})) {
        cut(part, separator, tokens);
      }
    }
    return tokens;
  }

  void cut(std::string_view text, const Pattern& separator, Tokens& tokens) const {
    for (size_t start = 0; start < text.size();) {
      const std::string_view match = separator.find(text, start).value_or(text.substr(text.size()));
      const size_t end = match.data() - text.data();

      if (const std::string_view token = text.substr(start, end - start); is_long_enough(token)) {
        tokens.push_back(token);
      }
      start = match.empty() ? after_character(text, end) : end + match.size();
    }
  }

  Param param_;
  std::optional<Pattern> token_;
  std::vector<Pattern> separators_;
};

REGISTER_SHARED_OPERATOR(StringSplit, "", "StringSplit")
    .versions(20)
    .outputs(2)
    .accepts({DataType::kString});
REGISTER_SHARED_OPERATOR(Tokenizer, "com.microsoft", "Tokenizer").accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::cpu_packs
