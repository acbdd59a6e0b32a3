// StringNormalizer: drops stop words, and changes case.
#include <clocale>
#include <cwctype>
#include <unordered_set>

#include "plugin_packs/cpu_text/text.h"

namespace mini_infer::cpu_packs {
namespace {

// Changes the case of each character by itself, as ONNX Runtime does.
class CaseMapper {
 public:
  explicit CaseMapper(const std::string& locale)
      : locale_(newlocale(LC_CTYPE_MASK, has_own_rules(locale) ? locale.c_str() : "C.UTF-8", {}),
                freelocale) {
    require(locale_ != nullptr, "the locale '", locale, "' is not installed");
  }

  std::string lower(std::string_view text) const { return map(text, towlower_l); }
  std::string upper(std::string_view text) const { return map(text, towupper_l); }

 private:
  // C knows only ASCII, and the Turkic languages have two letters i. All others agree with Unicode,
  // so they need not be installed.
  static bool has_own_rules(std::string_view locale) {
    constexpr std::array kLanguages = {"C", "POSIX", "az", "crh", "ku", "tr"};
    return std::ranges::count(kLanguages, locale.substr(0, locale.find('_'))) > 0;
  }

  std::string map(std::string_view text, wint_t (*change)(wint_t, locale_t)) const {
    std::string changed;
    changed.reserve(text.size());
    while (!text.empty()) {
      append_character(change(take_character(text), locale_.get()), changed);
    }
    return changed;
  }

  std::unique_ptr<std::remove_pointer_t<locale_t>, void (*)(locale_t)> locale_;
};

class StringNormalizer {
 public:
  struct Param {
    std::string case_change_action = "NONE";
    bool is_case_sensitive = false;
    std::string locale;
    std::vector<std::string> stopwords;

    void fields(Fields& field) {
      field("case_change_action", case_change_action);
      field("is_case_sensitive", is_case_sensitive);
      field("locale", locale);
      field("stopwords", stopwords);
    }
  };

  static void infer(ShapeContext& node) {
    require_strings(node, 0);
    require_rank(node, 0, 1, 2);

    Shape shape = node.input(0).shape();
    if (shape.size() == 2) {
      node.require(shape[0] == 1, "an input of rank 2 must have one row");
    }
    if (!node.param<Param>().stopwords.empty()) {
      shape.back() = node.late_dim();
    }
    node.set_output(0, DataType::kString, shape);
  }

  StringNormalizer(Node /*node*/, const Param& param)
      : change_(choice<Change>("case_change_action", param.case_change_action,
                               {"NONE", "LOWER", "UPPER"})),
        is_case_sensitive_(param.is_case_sensitive),
        cases_(param.locale) {
    for (const std::string& word : param.stopwords) {
      stop_words_.insert(comparable(word));
    }
  }

  void run(const Call& call) const {
    const Tensor x = call.input(0);
    std::vector<String> kept;
    for (const String word : strings_of(x)) {
      if (stop_words_.empty() || !stop_words_.contains(comparable(word.view()))) {
        kept.push_back(changed(call, word));
      }
    }

    if (!stop_words_.empty()) {
      // Where nothing is left, the result is one empty string.
      kept.resize(max<size_t>(kept.size(), 1));
      Integers dims = x.dims().to_vector();
      dims.back() = std::ssize(kept);
      call.allocate_output(0, dims);
    }
    std::ranges::copy(kept, call.output().data<String>());
  }

 private:
  enum class Change { kNone, kLower, kUpper };

  std::string comparable(std::string_view word) const {
    return is_case_sensitive_ ? std::string(word) : cases_.lower(word);
  }

  String changed(const Call& call, String word) const {
    if (change_ == Change::kNone) {
      return word;
    }
    const std::string_view text = word.view();
    return make_string(call, change_ == Change::kLower ? cases_.lower(text) : cases_.upper(text));
  }

  Change change_;
  bool is_case_sensitive_;
  CaseMapper cases_;
  std::unordered_set<std::string> stop_words_;
};

REGISTER_SHARED_OPERATOR(StringNormalizer, "", "StringNormalizer")
    .versions(10)
    .accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::cpu_packs
