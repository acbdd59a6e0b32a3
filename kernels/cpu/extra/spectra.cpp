#include "kernels/cpu/extra/spectra.h"

#include <cmath>
#include <limits>

namespace mini_infer::cpu {
namespace {

template <typename T>
Complex load_complex(const T* data, int64_t index, int64_t parts) {
  return {data[index * parts], parts == 2 ? data[index * parts + 1] : 0};
}

template <typename T>
void store_complex(Complex value, T* data, int64_t index, int64_t parts) {
  data[index * parts] = static_cast<T>(value.real());
  if (parts == 2) {
    data[index * parts + 1] = static_cast<T>(value.imag());
  }
}

// A real signal's first and middle bins are real, so the phase of a negative one is pi. PyTorch
// exports atan2 in a form that gives -pi unless the imaginary part is above zero, and vocoders feed
// that phase to a network. So the rounding error there is given a sign.
void settle_real_bins(Complex* spectrum, int64_t length) {
  const auto settle = [](Complex& bin) {
    if (std::isfinite(bin.real())) {
      bin.imag(bin.real() < 0 ? -bin.real() * std::numeric_limits<double>::epsilon() : 0);
    }
  };
  settle(spectrum[0]);
  if (length % 2 == 0) {
    settle(spectrum[length / 2]);
  }
}

}  // namespace

template <typename Body>
void SpectrumAnalyzer::for_each_line(int64_t length, int64_t lines, const Parallel& parallel,
                                     const Body& body) {
  if (transform_.length() != length) {
    transform_ = FourierTransform(length);
  }
  buffers_.resize(parallel.threads() * transform_.buffer_size());
  parallel.for_each(lines, [&](int64_t line, int32_t worker) {
    body(line, buffers_.data() + worker * transform_.buffer_size());
  });
}

template <typename T>
void SpectrumAnalyzer::dft(const DftShape& shape, const T* input, T* output,
                           const Parallel& parallel) {
  const int64_t length = shape.length;
  const int64_t inner = shape.inner;
  for_each_line(length, shape.outer * inner, parallel, [&](int64_t line, Complex* buffer) {
    const auto index_in = [&](int64_t size, int64_t i) {
      return (line / inner * size + i) * inner + line % inner;
    };
    for (int64_t i = 0; i < length; ++i) {
      if (shape.unfolds && i > length / 2) {
        buffer[i] = std::conj(buffer[length - i]);
      } else if (i < shape.input_length) {
        buffer[i] = load_complex(input, index_in(shape.input_length, i), shape.input_parts);
      } else {
        buffer[i] = 0;
      }
    }
    transform_.run(buffer);
    if (shape.input_parts == 1) {
      settle_real_bins(buffer, length);
    }

    // The inverse transform is the forward one, read backwards.
    for (int64_t i = 0; i < shape.output_length; ++i) {
      const Complex value =
          shape.inverse ? buffer[i == 0 ? 0 : length - i] / static_cast<double>(length) : buffer[i];
      store_complex(value, output, index_in(shape.output_length, i), shape.output_parts);
    }
  });
}

template <typename T>
void SpectrumAnalyzer::stft(const StftShape& shape, const T* input, const T* window, T* output,
                            const Parallel& parallel) {
  const int64_t lines = shape.batch * shape.frames;
  for_each_line(shape.length, lines, parallel, [&](int64_t line, Complex* buffer) {
    const int64_t start = line / shape.frames * shape.samples + line % shape.frames * shape.step;
    for (int64_t i = 0; i < shape.length; ++i) {
      buffer[i] =
          load_complex(input, start + i, shape.parts) * (window != nullptr ? window[i] : 1.0);
    }
    transform_.run(buffer);
    if (shape.parts == 1) {
      settle_real_bins(buffer, shape.length);
    }
    for (int64_t i = 0; i < shape.bins; ++i) {
      store_complex(buffer[i], output, line * shape.bins + i, 2);
    }
  });
}

template void SpectrumAnalyzer::dft(const DftShape&, const float*, float*, const Parallel&);
template void SpectrumAnalyzer::dft(const DftShape&, const double*, double*, const Parallel&);
template void SpectrumAnalyzer::stft(const StftShape&, const float*, const float*, float*,
                                     const Parallel&);
template void SpectrumAnalyzer::stft(const StftShape&, const double*, const double*, double*,
                                     const Parallel&);

}  // namespace mini_infer::cpu
