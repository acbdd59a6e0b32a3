// Most of these operators take a table: a row for each sample, and a column for each feature.
#pragma once

#include <span>

#include "kernels/cpu/ml/scores.h"
#include "plugin_packs/common/cpu/shared_operator.h"

namespace mini_infer::onnx_ml {

using namespace cpu_packs;
using cpu::ScoreTransform;

inline constexpr const char* kDomain = "ai.onnx.ml";

// Checks that input 0 is a table of numbers, and returns how many rows it has. A vector is one row.
Dim count_rows(ShapeContext& node);

ScoreTransform transform_named(const std::string& name);

// Refuses a field that has another length than it must. `each` says what it has an item for.
void require_length(const char* field, size_t length, size_t expected, const char* each);

// Calls visit(row) for each row, on as many threads as rows of this width are worth.
template <class Visit>
void for_each_row(const Call& call, int64_t rows, int64_t width, Visit visit) {
  constexpr int64_t kElementsPerTask = 4096;

  parallel_of(call).for_ranges(rows, kElementsPerTask / (width + 1), [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      visit(row);
    }
  });
}

// Input 0, converted unless it has that type. Its last axis is the features.
template <class T>
class Rows {
 public:
  explicit Rows(const Call& call) {
    const Tensor x = call.input(0);
    width_ = x.rank() > 0 ? x.dim(-1) : 1;
    count_ = x.size(0, x.rank() - 1);

    if (x.dtype() == kDataTypeOf<T>) {
      data_ = x.data<T>();
    } else {
      converted_.reset(new T[x.size()]);
      cast_elements(call, x, scalar_type(kDataTypeOf<T>), converted_.get());
      data_ = converted_.get();
    }
  }

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  const T* data() const { return data_; }
  std::span<const T> operator[](int64_t row) const {
    return std::span(data_ + row * width_, width_);
  }

  void require_width(int64_t features) const {
    require(width_ == features, "the input has ", width_, " features, but the model has ",
            features);
  }

 private:
  int64_t count_ = 0;
  int64_t width_ = 0;
  const T* data_ = nullptr;
  std::unique_ptr<T[]> converted_;
};

}  // namespace mini_infer::onnx_ml

#define REGISTER_ML_OPERATOR(Operator) \
  REGISTER_SHARED_OPERATOR(Operator, ::mini_infer::onnx_ml::kDomain, #Operator)
