// TfIdfVectorizer, for tokens that are integers.
#include <map>

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

struct NgramParam {
  enum class Mode { kCount, kPresence, kWeightedCount };

  std::string mode;
  int64_t min_gram_length = 1;
  int64_t max_gram_length = 1;
  int64_t max_skip_count = 0;
  Integers ngram_counts;  // Where the 1-grams, the 2-grams and so on begin in the pool.
  Integers ngram_indexes;
  Integers pool_int64s;
  std::vector<float> weights;

  void fields(Fields& field) {
    field.required("mode", mode);
    field.required("min_gram_length", min_gram_length);
    field.required("max_gram_length", max_gram_length);
    field.required("max_skip_count", max_skip_count);
    field.required("ngram_counts", ngram_counts);
    field.required("ngram_indexes", ngram_indexes);
    field("pool_int64s", pool_int64s);
    field("weights", weights);
  }
};

class TfIdfVectorizer : public MovingPlugin<TfIdfVectorizer, NgramParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const NgramParam& param) {
    require_type(node, 0, TypeClass::kIndex);
    require_rank(node, 0, 1, 2);
    require(!param.ngram_indexes.empty(), "ngram_indexes is empty");
    const auto [lowest, highest] =
        std::minmax_element(param.ngram_indexes.begin(), param.ngram_indexes.end());
    require(*lowest >= 0, "ngram_indexes holds a negative index");
    require(param.weights.empty() || *highest < std::ssize(param.weights),
            "there are too few weights");

    Shape shape = node.input(0).shape();
    shape.back() = Dim(*highest) + 1;
    node.set_output(0, DataType::kFloat32, shape);
  }

  bool accept(Node /*node*/) {
    mode_ = choice<NgramParam::Mode>("mode", param().mode, {"TF", "IDF", "TFIDF"});
    const Integers& pool = param().pool_int64s;
    Integers starts = param().ngram_counts;
    starts.push_back(std::ssize(pool));
    require(starts.front() >= 0 && std::is_sorted(starts.begin(), starts.end()),
            "ngram_counts must rise, and stay inside the pool");

    size_t next = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      for (int64_t start = starts[length - 1]; start + length <= starts[length]; start += length) {
        require(next < param().ngram_indexes.size(), "ngram_indexes is too short for the pool");
        columns_[Integers(pool.begin() + start, pool.begin() + start + length)] =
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
      count(tokens.data() + row * length, length, counts);
      for (int64_t i = 0; mode_ != NgramParam::Mode::kCount && i < width; ++i) {
        const float weight = param().weights.empty() ? 1 : param().weights[i];
        counts[i] =
            weight * (mode_ == NgramParam::Mode::kPresence ? min(counts[i], 1.0F) : counts[i]);
      }
    });
  }

 private:
  void count(const int64_t* tokens, int64_t length, float* counts) const {
    const int64_t longest = min(param().max_gram_length, std::ssize(param().ngram_counts));
    Integers gram;
    for (int64_t skip = 0; skip <= min(param().max_skip_count, length); ++skip) {
      // A single token is the same at every skip, and counts once.
      const int64_t shortest = max<int64_t>(param().min_gram_length, skip > 0 ? 2 : 1);
      for (int64_t start = 0; start < length; ++start) {
        gram.clear();
        for (int64_t i = start; i < length && std::ssize(gram) < longest; i += skip + 1) {
          gram.push_back(tokens[i]);
          if (const auto found = columns_.find(gram);
              found != columns_.end() && std::ssize(gram) >= shortest) {
            ++counts[found->second];
          }
        }
      }
    }
  }

  NgramParam::Mode mode_{};
  std::map<Integers, int64_t> columns_;
};

REGISTER_PLUGIN(TfIdfVectorizer, "", "TfIdfVectorizer").versions(9);

}  // namespace
}  // namespace mini_infer::cpu_packs
