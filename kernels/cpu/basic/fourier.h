#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace mini_infer::cpu {

using Complex = std::complex<double>;

// The forward discrete Fourier transform of one length, in O(n log n) for every n.
class FourierTransform {
 public:
  FourierTransform() : FourierTransform(1) {}
  explicit FourierTransform(int64_t length);

  int64_t length() const { return length_; }

  // How many elements `run` needs at its pointer. The first length() are the signal.
  int64_t buffer_size() const { return 2 * padded_; }

  // In place.
  void run(Complex* buffer) const;

 private:
  void run_padded(Complex* buffer) const;

  int64_t length_;
  int64_t padded_;  // Has only small prime factors.
  std::vector<Complex> roots_;

  // Where the length has a large prime factor, Bluestein's method makes it a convolution.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace mini_infer::cpu
