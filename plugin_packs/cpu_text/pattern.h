// Regular expressions, in RE2's syntax as ONNX asks. A search takes linear time.
#pragma once

#include <re2/re2.h>

#include <memory>
#include <optional>

#include "mini_infer/sdk/error.h"

namespace mini_infer::cpu_packs {

class Pattern {
 public:
  explicit Pattern(const std::string& expression) {
    RE2::Options options;
    options.set_longest_match(true);
    options.set_log_errors(false);

    regex_ = std::make_unique<RE2>(expression, options);
    sdk::require(regex_->ok(), "the regular expression '", expression,
                 "' is not valid: ", regex_->error());
  }

  bool matches_all_of(std::string_view text) const { return RE2::FullMatch(text, *regex_); }

  // The longest of the first matches from `start` on. What comes before is context, as for \b.
  std::optional<std::string_view> find(std::string_view text, size_t start) const {
    re2::StringPiece match;
    if (!regex_->Match(text, start, text.size(), RE2::UNANCHORED, &match, 1)) {
      return std::nullopt;
    }
    return std::string_view(match.data(), match.size());
  }

 private:
  std::unique_ptr<RE2> regex_;
};

}  // namespace mini_infer::cpu_packs
