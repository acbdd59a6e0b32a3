// One pass takes a patch of sums to the output, in bundles of vectors. Each part of the epilogue is
// done to a whole bundle, since one vector at a time would wait on its own long chain of results.
// Only an activation that is more than a clip has a pass of its own, while the patch is in the
// cache.

#include "kernels/cpu/narrow/epilogue.h"

#include "kernels/cpu/epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPatchRows = 32;
constexpr int64_t kPatchColumns = 256;

// Where a vector of sums lies, and where it goes.
struct Place {
  float* sums;
  int64_t column;  // in the patch
  int64_t offset;  // in the output
  int64_t count;
};

// Only a bundle of one vector may be partly filled.
template <int kRows, int kVectors>
struct Bundle {
  Place corner;
  int64_t stride;
  int64_t output_stride;
  Vector values[kRows * kVectors];

  // Calls visit(value, place) for each vector.
  template <typename Visit>
  HWY_INLINE void for_each(Visit visit) {
    HWY_UNROLL(8)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t row = i / kVectors;
      const int64_t shift = i % kVectors * kLanes;
      visit(values[i], Place{corner.sums + row * stride + shift, corner.column + shift,
                             corner.offset + row * output_stride + shift,
                             kRows * kVectors == 1 ? corner.count : kLanes});
    }
  }

  template <typename Function>
  HWY_INLINE void map(Function function) {
    for_each([&](Vector& value, Place /*place*/) HWY_ATTR { value = function(value); });
  }
};

struct Patch {
  float* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  int64_t first_output;
  int64_t output_stride;

  template <typename Visit>
  HWY_INLINE void for_each_bundle(Visit visit) const {
    const int64_t tall_rows = rows / 4 * 4;
    for (int64_t row = 0; row < tall_rows; row += 4) {
      const int64_t rest = visit_along<4, 2>(row, 0, visit);
      for (int64_t i = 0; i < 4 && rest < columns; ++i) {
        visit_along<1, 1>(row + i, rest, visit);
      }
    }
    for (int64_t row = tall_rows; row < rows; ++row) {
      visit_along<1, 1>(row, visit_along<1, 4>(row, 0, visit), visit);
    }
  }

  // Returns the first column that is left.
  template <int kRows, int kVectors, typename Visit>
  HWY_INLINE int64_t visit_along(int64_t row, int64_t column, Visit visit) const {
    for (; columns - column >= (kVectors == 1 ? 1 : kVectors * kLanes);
         column += kVectors * kLanes) {
      Bundle<kRows, kVectors> bundle{
          {data + row * stride + column, column, first_output + row * output_stride + column,
           columns - column},
          stride,
          output_stride};
      visit(bundle);
    }
    return column;
  }
};

// What makes each of a patch's columns real, and adds its bias.
struct ColumnTerms {
  HWY_INLINE ColumnTerms(const Sums& sums, const float* bias, Range columns)
      : of_integers(sums.weight_scales != nullptr) {
    for (int64_t i = 0; i < columns.size(); i += kLanes) {
      const int64_t column = columns.begin + i;
      const int64_t count = columns.size() - i;
      store(bias != nullptr ? load_up_to(bias + column, count) : splat(0), biases + i);
      if (of_integers) {
        store(hn::Mul(load_up_to(sums.weight_scales + column, count), splat(sums.input_scale)),
              scales + i);
        hn::Store(hn::Mul(load_lanes(kIntegers, sums.weight_sums + column, count),
                          hn::Set(kIntegers, sums.input_zero_point)),
                  kIntegers, offsets + i);
      }
    }
  }

  template <typename AnyBundle>
  HWY_INLINE void load_real(AnyBundle& bundle) const {
    if (!of_integers) {
      return bundle.for_each([&](Vector& value, Place place) HWY_ATTR {
        value = hn::Add(load(place.sums), load(biases + place.column));
      });
    }
    bundle.for_each([&](Vector& value, Place place) HWY_ATTR {
      value = hn::ConvertTo(kFloats, hn::Sub(hn::BitCast(kIntegers, load(place.sums)),
                                             hn::Load(kIntegers, offsets + place.column)));
    });
    bundle.for_each([&](Vector& value, Place place) HWY_ATTR {
      value = hn::MulAdd(value, load(scales + place.column), load(biases + place.column));
    });
  }

  bool of_integers;
  HWY_ALIGN float biases[kPatchColumns];
  HWY_ALIGN float scales[kPatchColumns];
  HWY_ALIGN int32_t offsets[kPatchColumns];
};

// The parts of an epilogue, with their constants at hand.
class Finisher {
 public:
  HWY_INLINE explicit Finisher(const NarrowEpilogue& epilogue)
      : residual_(epilogue.residual),
        output_(epilogue.output),
        rounds_(epilogue.rounding.has_value()),
        rounding_(epilogue.rounding.value_or(Quantization())),
        of_output_(output_.quantization.value_or(Quantization())),
        of_residual_(residual_.quantization.value_or(Quantization())) {}

  template <typename AnyBundle>
  HWY_INLINE void round(AnyBundle& bundle) const {
    if (rounds_) {
      rounding_.to_steps(bundle);
      bundle.map([&](Vector steps) HWY_ATTR { return Quantizer::round(steps); });
      bundle.map([&](Vector steps) HWY_ATTR { return hn::Mul(steps, rounding_.scale); });
    }
  }

  template <typename AnyBundle>
  HWY_INLINE void add_residual(AnyBundle& bundle) const {
    const auto add = [&]<typename T>(const T* data, auto read) HWY_ATTR {
      bundle.for_each([&](Vector& value, Place place) HWY_ATTR {
        value = hn::Add(value, read(data + place.offset, place.count));
      });
    };
    if (residual_.data == nullptr) {
      return;
    }
    if (residual_.quantization) {
      add(static_cast<const uint8_t*>(residual_.data),
          [&](const uint8_t* from, int64_t count)
              HWY_ATTR { return of_residual_.load(from, count); });
    } else if (residual_.is_bfloat16) {
      add(static_cast<const uint16_t*>(residual_.data), load_bfloat16);
    } else {
      add(static_cast<const float*>(residual_.data), load_up_to);
    }
  }

  template <typename AnyBundle>
  HWY_INLINE void write(AnyBundle& bundle) const {
    if (output_.quantization) {
      of_output_.to_steps(bundle);
      bundle.for_each([&](Vector steps, Place place) HWY_ATTR {
        of_output_.quantizer.store(steps, static_cast<uint8_t*>(output_.data) + place.offset,
                                   place.count);
      });
    } else if (output_.is_bfloat16) {
      bundle.for_each([&](Vector value, Place place) HWY_ATTR {
        store_bfloat16(value, static_cast<uint16_t*>(output_.data) + place.offset, place.count);
      });
    } else {
      bundle.for_each([&](Vector value, Place place) HWY_ATTR {
        store_up_to(value, static_cast<float*>(output_.data) + place.offset, place.count);
      });
    }
  }

 private:
  struct Steps {
    HWY_INLINE explicit Steps(const Quantization& quantization)
        : quantizer(quantization),
          scale(splat(quantization.scale)),
          inverse(splat(1 / quantization.scale)) {}

    template <typename AnyBundle>
    HWY_INLINE void to_steps(AnyBundle& bundle) const {
      bundle.map([&](Vector value) HWY_ATTR { return hn::Mul(value, inverse); });
      bundle.map([&](Vector steps) HWY_ATTR { return quantizer.saturate(steps); });
    }

    Quantizer quantizer;
    Vector scale;
    Vector inverse;
  };

  NarrowInput residual_;
  NarrowOutput output_;
  bool rounds_;
  Steps rounding_;
  Steps of_output_;
  Dequantizer of_residual_;
};

// The patch is a copy, which a store of bytes cannot change.
HWY_FLATTEN void finish_patch(const Patch patch, const ColumnTerms& terms,
                              const NarrowEpilogue& epilogue) {
  const Finisher finisher(epilogue);
  const SplitActivation activation(epilogue.activation);
  const bool has_second_pass = activation.second_pass.kind != Activation::Kind::kNone;
  const Bounds bounds = activation.bounds;

  patch.for_each_bundle([&](auto& bundle) HWY_ATTR {
    terms.load_real(bundle);
    finisher.round(bundle);
    finisher.add_residual(bundle);
    if (bounds.low > Bounds().low) {
      bundle.map([&](Vector value) HWY_ATTR { return at_least(value, splat(bounds.low)); });
    }
    if (bounds.high < Bounds().high) {
      bundle.map([&](Vector value) HWY_ATTR { return at_most(value, splat(bounds.high)); });
    }
    if (has_second_pass) {
      bundle.for_each([](Vector value, Place place) HWY_ATTR { store(value, place.sums); });
    } else {
      finisher.write(bundle);
    }
  });

  if (has_second_pass) {
    activation.finish(patch.data, patch.rows, patch.columns, patch.stride);
    patch.for_each_bundle([&](auto& bundle) HWY_ATTR {
      bundle.for_each([](Vector& value, Place place) HWY_ATTR { value = load(place.sums); });
      finisher.write(bundle);
    });
  }
}

}  // namespace

void finish_sums(const Sums& sums, const NarrowEpilogue& epilogue) {
  for (int64_t column = sums.columns.begin; column < sums.columns.end; column += kPatchColumns) {
    const Range columns{column, std::min(column + kPatchColumns, sums.columns.end)};
    const ColumnTerms terms(sums, epilogue.bias, columns);
    for (int64_t row = sums.rows.begin; row < sums.rows.end; row += kPatchRows) {
      const Patch patch{
          .data = sums.data + (row - sums.rows.begin) * sums.stride + (column - sums.columns.begin),
          .stride = sums.stride,
          .rows = std::min(kPatchRows, sums.rows.end - row),
          .columns = columns.size(),
          .first_output = row * sums.output_stride + column,
          .output_stride = sums.output_stride};
      finish_patch(patch, terms, epilogue);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void finish_sums(const Sums& sums, const NarrowEpilogue& epilogue) {
  MINI_INFER_DISPATCH(finish_sums)(sums, epilogue);
}

}  // namespace mini_infer::cpu
#endif
