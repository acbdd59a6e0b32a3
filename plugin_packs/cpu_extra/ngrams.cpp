// TfIdfVectorizer, for tokens that are strings or integers.
#include "kernels/cpu/extra/ngrams.h"

#include "mini_infer/sdk/strings.h"
#include "plugin_packs/common/cpu/shared_operator.h"
#include "plugin_packs/common/onnx/ngrams.h"

namespace mini_infer::cpu_packs {
namespace {

class TfIdfVectorizer {
 public:
  using Param = NgramParam;

  TfIdfVectorizer(Node node, Param param)
      : mode_(choice<Mode>("mode", param.mode, {"TF", "IDF", "TFIDF"})),
        words_(std::move(param.pool_strings)),
        counter_(param.min_gram_length, param.max_gram_length, param.max_skip_count) {
    const bool has_strings = node.input(0).dtype() == DataType::kString;
    const Integers pool = has_strings ? number_words() : param.pool_int64s;
    require(!pool.empty(), has_strings ? "pool_strings" : "pool_int64s", " is empty");

    Integers starts = param.ngram_counts;
    starts.push_back(std::ssize(pool));
    require(starts.front() >= 0 && std::ranges::is_sorted(starts),
            "ngram_counts must rise, and stay inside the pool");

    size_t gram = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      for (int64_t start = starts[length - 1]; start + length <= starts[length]; start += length) {
        require(gram < param.ngram_indexes.size(), "ngram_indexes is too short for the pool");
        const bool is_weighed = mode_ != Mode::kCount && !param.weights.empty();
        counter_.add(std::span(pool).subspan(start, length),
                     {param.ngram_indexes[gram], is_weighed ? param.weights[gram] : 1});
        ++gram;
      }
    }
  }

  void run(const Call& call) const {
    const Tensor x = call.input(0);
    const Integers tokens = x.dtype() == DataType::kString ? numbers_of(x) : x.to_vector<int64_t>();
    const int64_t length = x.dim(-1);
    const OutputTensor y = call.output();
    const int64_t width = y.dim(-1);

    call.parallel_for(y.size() / width, [&](int64_t row, int /*worker*/) {
      float* counts = y.data<float>() + row * width;
      std::fill_n(counts, width, 0);
      counter_.count(std::span(tokens).subspan(row * length, length), mode_ == Mode::kPresence,
                     counts);
    });
  }

 private:
  enum class Mode { kCount, kPresence, kWeightedCount };

  static constexpr int64_t kUnknownWord = -1;

  // The pool, with a number for each word.
  Integers number_words() {
    Integers pool;
    for (const std::string& word : words_) {
      pool.push_back(numbers_.try_emplace(word, std::ssize(numbers_)).first->second);
    }
    return pool;
  }

  Integers numbers_of(const Tensor& words) const {
    Integers tokens;
    tokens.reserve(words.size());
    for (const String word : std::span(words.data<String>(), words.size())) {
      const auto found = numbers_.find(word.view());
      tokens.push_back(found != numbers_.end() ? found->second : kUnknownWord);
    }
    return tokens;
  }

  Mode mode_;
  std::vector<std::string> words_;
  std::unordered_map<std::string_view, int64_t> numbers_;
  cpu::NgramCounter counter_;
};

REGISTER_SHARED_OPERATOR(TfIdfVectorizer, "", "TfIdfVectorizer").accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::cpu_packs
