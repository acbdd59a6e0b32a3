// TfIdfVectorizer, for tokens that are integers.
#include "kernels/cpu/extra/ngrams.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/ngrams.h"

namespace mini_infer::cpu_packs {
namespace {

class TfIdfVectorizer : public MovingPlugin<TfIdfVectorizer, NgramParam> {
 public:
  bool accept(Node /*node*/) {
    mode_ = choice<NgramParam::Mode>("mode", param().mode, {"TF", "IDF", "TFIDF"});
    const Integers& pool = param().pool_int64s;
    Integers starts = param().ngram_counts;
    starts.push_back(std::ssize(pool));
    require(starts.front() >= 0 && std::is_sorted(starts.begin(), starts.end()),
            "ngram_counts must rise, and stay inside the pool");

    table_ = {.shortest = param().min_gram_length,
              .longest = min(param().max_gram_length, std::ssize(param().ngram_counts)),
              .most_skipped = param().max_skip_count};
    size_t next = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      for (int64_t start = starts[length - 1]; start + length <= starts[length]; start += length) {
        require(next < param().ngram_indexes.size(), "ngram_indexes is too short for the pool");
        table_.columns[Integers(pool.begin() + start, pool.begin() + start + length)] =
            param().ngram_indexes[next++];
      }
    }
    return true;
  }

  void enqueue(const Call& call) const {
    const Integers tokens = input_or_field(call, 0);
    const int64_t length = call.input(0).dim(-1);
    const OutputTensor y = call.output();
    const int64_t width = y.dim(-1);

    fill(call, y, {});
    call.parallel_for(y.size() / width, [&](int64_t row, int /*worker*/) {
      float* counts = y.data<float>() + row * width;
      cpu::count_ngrams(table_, tokens.data() + row * length, length, counts);
      if (mode_ != NgramParam::Mode::kCount) {
        const float* weights = param().weights.empty() ? nullptr : param().weights.data();
        cpu::weigh_counts(counts, width, weights, mode_ == NgramParam::Mode::kPresence);
      }
    });
  }

 private:
  NgramParam::Mode mode_{};
  cpu::NgramTable table_;
};

REGISTER_PLUGIN(TfIdfVectorizer, "", "TfIdfVectorizer");

}  // namespace
}  // namespace mini_infer::cpu_packs
