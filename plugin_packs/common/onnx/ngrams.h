// TfIdfVectorizer.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct NgramParam {
  std::string mode;
  int64_t min_gram_length = 1;
  int64_t max_gram_length = 1;
  int64_t max_skip_count = 0;
  Integers ngram_counts;  // Where the 1-grams, the 2-grams and so on begin in the pool.
  Integers ngram_indexes;
  Integers pool_int64s;
  std::vector<std::string> pool_strings;
  std::vector<float> weights;  // In the order of the pool.

  void fields(Fields& field) {
    field.required("mode", mode);
    field.required("min_gram_length", min_gram_length);
    field.required("max_gram_length", max_gram_length);
    field.required("max_skip_count", max_skip_count);
    field.required("ngram_counts", ngram_counts);
    field.required("ngram_indexes", ngram_indexes);
    field("pool_int64s", pool_int64s);
    field("pool_strings", pool_strings);
    field("weights", weights);
  }
};

}  // namespace mini_infer::onnx_ops
