// One pass takes a patch of sums to the output, in bundles of vectors. Each part of the epilogue is
// done to a whole bundle, since one vector at a time would wait on its own long chain of results.
// Only an activation that is more than a clip has a pass of its own, while the patch is in the
// cache.

#include "kernels/cpu/narrow/epilogue.h"

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPatchRows = 64;

// Where a vector of sums lies, and where it goes.
struct Place {
  float* sums;
  int vector;      // along its row of the bundle
  int64_t offset;  // in the output
  int64_t count;
};

// Only a bundle that is one vector wide may be partly filled.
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
      visit(values[i], Place{corner.sums + row * stride + shift, i % kVectors,
                             corner.offset + row * output_stride + shift,
                             kVectors == 1 ? corner.count : kLanes});
    }
  }

  template <typename Function>
  HWY_INLINE void map(Function function) {
    for_each([&](Vector& value, Place /*place*/) HWY_ATTR { value = function(value); });
  }
};

// Some neighbouring vectors of every row of a patch. What makes their sums real stays in registers.
template <int kVectors>
class Stripe {
 public:
  HWY_INLINE Stripe(const Sums& patch, const float* bias, int64_t column)
      : corner_{patch.data + column - patch.columns.begin, 0,
                patch.rows.begin * patch.output_stride + column, patch.columns.end - column},
        rows_(patch.rows.size()),
        stride_(patch.stride),
        output_stride_(patch.output_stride),
        of_integers_(patch.weight_scales != nullptr) {
    const int64_t count = kVectors == 1 ? corner_.count : kLanes;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v, column += kLanes) {
      biases_[v] = bias != nullptr ? load_up_to(bias + column, count) : splat(0);
      scales_[v] = splat(patch.input_scale);
      offsets_[v] = hn::Set(kIntegers, patch.input_zero_point);
      if (of_integers_) {
        scales_[v] = hn::Mul(scales_[v], load_up_to(patch.weight_scales + column, count));
        offsets_[v] =
            hn::Mul(offsets_[v], load_lanes(kIntegers, patch.weight_sums + column, count));
      }
    }
  }

  // Calls visit(bundle) with the real sums, bias included.
  template <typename Visit>
  HWY_INLINE void for_each_bundle(Visit visit) const {
    constexpr int kRows = 4 / kVectors;
    const int64_t tall_rows = rows_ / kRows * kRows;
    visit_rows<kRows>({0, tall_rows}, visit);
    if constexpr (kRows > 1) {
      visit_rows<1>({tall_rows, rows_}, visit);
    }
  }

 private:
  template <int kRows, typename Visit>
  HWY_INLINE void visit_rows(Range rows, Visit visit) const {
    Place corner = corner_;
    corner.sums += rows.begin * stride_;
    corner.offset += rows.begin * output_stride_;
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      Bundle<kRows, kVectors> bundle{corner, stride_, output_stride_};
      load_real(bundle);
      visit(bundle);
      advance(corner.sums, kRows * stride_);
      advance(corner.offset, kRows * output_stride_);
    }
  }

  template <typename AnyBundle>
  HWY_INLINE void load_real(AnyBundle& bundle) const {
    bundle.for_each([](Vector& value, Place place) HWY_ATTR { value = load(place.sums); });
    if (of_integers_) {
      bundle.for_each([&](Vector& value, Place place) HWY_ATTR {
        value =
            hn::ConvertTo(kFloats, hn::Sub(hn::BitCast(kIntegers, value), offsets_[place.vector]));
      });
    }
    bundle.for_each([&](Vector& value, Place place) HWY_ATTR {
      value = hn::MulAdd(value, scales_[place.vector], biases_[place.vector]);
    });
  }

  Place corner_;
  int64_t rows_;
  int64_t stride_;
  int64_t output_stride_;
  bool of_integers_;
  Vector biases_[kVectors];
  Vector scales_[kVectors];
  Integers offsets_[kVectors];
};

template <typename Visit>
HWY_INLINE void for_each_bundle(const Sums& patch, const float* bias, Visit visit) {
  int64_t column = patch.columns.begin;
  for (; column + 4 * kLanes <= patch.columns.end; column += 4 * kLanes) {
    Stripe<4>(patch, bias, column).for_each_bundle(visit);
  }
  if (column + 2 * kLanes <= patch.columns.end) {
    Stripe<2>(patch, bias, column).for_each_bundle(visit);
    column += 2 * kLanes;
  }
  for (; column < patch.columns.end; column += kLanes) {
    Stripe<1>(patch, bias, column).for_each_bundle(visit);
  }
}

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
      bundle.map([&](Vector steps) HWY_ATTR { return rounding_.quantizer.saturate(steps); });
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

  template <int kRows, int kVectors>
  HWY_INLINE void write_bytes(Bundle<kRows, kVectors>& bundle) const {
    auto* output = static_cast<uint8_t*>(output_.data);
    const Quantizer& quantizer = of_output_.quantizer;
    of_output_.to_steps(bundle);

    if constexpr (kVectors == 4) {
      hn::StoreU(quantizer.pack(bundle.values), kBytes, output + bundle.corner.offset);
    } else if constexpr (kVectors == 2 && kRows == 2) {
      const hn::Half<decltype(kBytes)> row;
      const Bytes bytes = quantizer.pack(bundle.values);
      hn::StoreU(hn::LowerHalf(row, bytes), row, output + bundle.corner.offset);
      hn::StoreU(hn::UpperHalf(row, bytes), row,
                 output + bundle.corner.offset + bundle.output_stride);
    } else {
      bundle.for_each([&](Vector steps, Place place) HWY_ATTR {
        quantizer.store(quantizer.saturate(steps), output + place.offset, place.count);
      });
    }
  }

  template <typename AnyBundle>
  HWY_INLINE void write(AnyBundle& bundle) const {
    if (output_.quantization) {
      write_bytes(bundle);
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

// Nothing between the sums and their bytes, as in most layers of a quantised model.
HWY_NOINLINE HWY_FLATTEN void finish_plainly(const Sums& sums, const NarrowEpilogue& epilogue) {
  const Finisher finisher(epilogue);
  for_each_bundle(sums, epilogue.bias,
                  [&](auto& bundle) HWY_ATTR { finisher.write_bytes(bundle); });
}

// If the activation needs a pass of its own, this leaves its input in place of the sums.
HWY_NOINLINE HWY_FLATTEN void finish_generally(const Sums& sums, const NarrowEpilogue& epilogue,
                                               const SplitActivation& activation) {
  const Finisher finisher(epilogue);
  const Bounds bounds = activation.bounds;
  const bool has_low = bounds.low > Bounds().low;
  const bool has_high = bounds.high < Bounds().high;
  const bool has_second_pass = activation.second_pass.kind != Activation::Kind::kNone;

  for_each_bundle(sums, epilogue.bias, [&](auto& bundle) HWY_ATTR {
    finisher.round(bundle);
    finisher.add_residual(bundle);
    if (has_low) {
      bundle.map([&](Vector value) HWY_ATTR { return at_least(value, splat(bounds.low)); });
    }
    if (has_high) {
      bundle.map([&](Vector value) HWY_ATTR { return at_most(value, splat(bounds.high)); });
    }
    if (has_second_pass) {
      bundle.for_each([](Vector value, Place place) HWY_ATTR { store(value, place.sums); });
    } else {
      finisher.write(bundle);
    }
  });
}

void finish_pass(const Sums& sums, const NarrowEpilogue& epilogue) {
  if (epilogue.output.quantization && !epilogue.rounding && epilogue.residual.data == nullptr &&
      epilogue.activation.kind == Activation::Kind::kNone) {
    finish_plainly(sums, epilogue);
  } else {
    finish_generally(sums, epilogue, SplitActivation(epilogue.activation));
  }
}

}  // namespace

void finish_sums(const Sums& sums, const NarrowEpilogue& epilogue) {
  const SplitActivation activation(epilogue.activation);
  for (int64_t row = sums.rows.begin; row < sums.rows.end; row += kPatchRows) {
    Sums patch = sums;
    patch.data += (row - sums.rows.begin) * sums.stride;
    patch.rows = {row, std::min(row + kPatchRows, sums.rows.end)};
    finish_pass(patch, epilogue);

    if (activation.second_pass.kind != Activation::Kind::kNone) {
      activation.finish(patch.data, patch.rows.size(), patch.columns.size(), patch.stride);
      finish_pass({patch.data, patch.stride, patch.rows, patch.columns, patch.output_stride},
                  {.output = epilogue.output});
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
