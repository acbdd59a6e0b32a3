// Each part of the epilogue is a plain pass over a patch of sums that fits the L1 cache.

#include "kernels/cpu/narrow/epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPatchFloats = 2048;

struct Patch {
  float* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  int64_t first_output;
  int64_t output_stride;

  // Calls visit(sums, output_offset, count) for each vector.
  template <typename Visit>
  HWY_INLINE void for_each(Visit visit) const {
    const Patch patch = *this;  // which a store of bytes cannot change
    for (int64_t row = 0; row < patch.rows; ++row) {
      float* sums = patch.data + row * patch.stride;
      const int64_t offset = patch.first_output + row * patch.output_stride;
      int64_t i = 0;
      HWY_UNROLL(2)
      for (; i + kLanes <= patch.columns; i += kLanes) {
        visit(sums + i, offset + i, kLanes);
      }
      if (i < patch.columns) {
        visit(sums + i, offset + i, patch.columns - i);
      }
    }
  }
};

void make_real(const Sums& sums, const float* bias, Patch patch) {
  for (int64_t i = 0; i < patch.columns; i += kLanes) {
    const int64_t column = sums.columns.begin + i;
    const int64_t count = patch.columns - i;
    const Vector shift = bias != nullptr ? load_up_to(bias + column, count) : splat(0);
    float* values = patch.data + i;

    if (sums.weight_scales == nullptr) {
      for (int64_t row = 0; row < patch.rows; ++row, values += patch.stride) {
        store(hn::Add(load(values), shift), values);
      }
      continue;
    }
    const Vector scale =
        hn::Mul(load_up_to(sums.weight_scales + column, count), splat(sums.input_scale));
    const Integers offset = hn::Mul(load_lanes(kIntegers, sums.weight_sums + column, count),
                                    hn::Set(kIntegers, sums.input_zero_point));
    HWY_UNROLL(2)
    for (int64_t row = 0; row < patch.rows; ++row, values += patch.stride) {
      const Integers sum = hn::Sub(hn::BitCast(kIntegers, load(values)), offset);
      store(hn::MulAdd(hn::ConvertTo(kFloats, sum), scale, shift), values);
    }
  }
}

void round_to(const Quantization& quantization, const Patch& patch) {
  const Quantizer quantizer(quantization);
  const Vector scale = splat(quantization.scale);
  const Vector inverse = splat(1 / quantization.scale);
  patch.for_each([=](float* sums, int64_t /*offset*/, int64_t /*count*/) HWY_ATTR {
    store(hn::Mul(quantizer.round(hn::Mul(load(sums), inverse)), scale), sums);
  });
}

void add_residual(const NarrowInput& residual, const Patch& patch) {
  if (!residual.quantization) {
    const auto* floats = static_cast<const float*>(residual.data);
    patch.for_each([=](float* sums, int64_t offset, int64_t count) HWY_ATTR {
      store(hn::Add(load(sums), load_up_to(floats + offset, count)), sums);
    });
    return;
  }
  const auto* bytes = static_cast<const uint8_t*>(residual.data);
  const Dequantizer dequantizer(*residual.quantization);
  patch.for_each([=](float* sums, int64_t offset, int64_t count) HWY_ATTR {
    store(hn::Add(load(sums), dequantizer.load(bytes + offset, count)), sums);
  });
}

void write(const NarrowOutput& output, const Patch& patch) {
  if (!output.quantization) {
    auto* floats = static_cast<float*>(output.data);
    patch.for_each([=](float* sums, int64_t offset, int64_t count)
                       HWY_ATTR { store_up_to(load(sums), floats + offset, count); });
    return;
  }
  auto* bytes = static_cast<uint8_t*>(output.data);
  const Quantizer quantizer(*output.quantization);
  const Vector inverse = splat(1 / output.quantization->scale);
  patch.for_each([=](float* sums, int64_t offset, int64_t count) HWY_ATTR {
    quantizer.store(hn::Mul(load(sums), inverse), bytes + offset, count);
  });
}

}  // namespace

void finish_sums(const Sums& sums, const NarrowEpilogue& epilogue) {
  const int64_t patch_rows = divide_up(kPatchFloats, sums.stride);
  for (int64_t row = sums.rows.begin; row < sums.rows.end; row += patch_rows) {
    const Patch patch{.data = sums.data + (row - sums.rows.begin) * sums.stride,
                      .stride = sums.stride,
                      .rows = std::min(patch_rows, sums.rows.end - row),
                      .columns = sums.columns.size(),
                      .first_output = row * sums.output_stride + sums.columns.begin,
                      .output_stride = sums.output_stride};
    if (sums.weight_scales != nullptr || epilogue.bias != nullptr) {
      make_real(sums, epilogue.bias, patch);
    }
    if (epilogue.rounding) {
      round_to(*epilogue.rounding, patch);
    }
    if (epilogue.residual.data != nullptr) {
      add_residual(epilogue.residual, patch);
    }
    if (epilogue.activation.kind != Activation::Kind::kNone) {
      cpu::activate(epilogue.activation, patch.data, patch.rows, patch.columns, patch.stride);
    }
    write(epilogue.output, patch);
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
