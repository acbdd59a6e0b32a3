// Lists of labels, keys and values. A model gives each in one of several fields, by its type.
#pragma once

#include <unordered_map>

#include "plugin_packs/onnx_ml/rows.h"

namespace mini_infer::onnx_ml {

using Strings = std::vector<std::string>;

// A list as a tensor of rank 1, so that the same code serves every type.
TensorField list_of(const Integers& integers);
TensorField list_of(const std::vector<float>& floats);
TensorField list_of(const Strings& strings);

// The one that is not empty. `fields` names them all, for the message if there is not just one.
TensorField sole_list(const char* fields, std::initializer_list<TensorField> lists);

// The target gets the list's element at each position, and the fallback's at a negative one.
void pick(const Tensor& list, std::span<const int64_t> positions, const OutputTensor& target,
          const TensorField& fallback = {});

// Finds elements in a list. Zeros of both signs are equal, and so are all NaNs.
class Lookup {
 public:
  static constexpr int64_t kNotFound = -1;

  // Which place is found for a key that the list repeats.
  enum class Repeated { kFirst, kLast };

  // It points into the text of the keys.
  Lookup(const Tensor& keys, Repeated repeated);

  // The elements have the keys' type.
  Integers find(const Tensor& elements) const;

  int64_t find(int64_t integer) const;

 private:
  std::unordered_map<std::string_view, int64_t> texts_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

// The classes of a classifier. Its integers are in one of two fields, by the operator.
template <bool kIsNamedInt64s>
struct ClassLabelsParam {
  Integers integers;
  Strings strings;

  void fields(Fields& field) {
    field(kIsNamedInt64s ? "classlabels_int64s" : "classlabels_ints", integers);
    field("classlabels_strings", strings);
  }

  TensorField list() const {
    return sole_list(kIsNamedInt64s ? "classlabels_int64s and classlabels_strings"
                                    : "classlabels_ints and classlabels_strings",
                     {list_of(integers), list_of(strings)});
  }
};

// A label for each row, and a row of scores.
void set_classifier_outputs(ShapeContext& node, const TensorField& labels, int64_t scores);

}  // namespace mini_infer::onnx_ml
