#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace mini_infer::cpu {

// terms[0] - terms[1] * cos(angle) + terms[2] * cos(2 * angle), over one period.
std::vector<double> cosine_window(const std::array<double, 3>& terms, int64_t size, bool periodic);

struct MelFilters {
  int64_t count = 0;
  int64_t dft_length = 0;
  double sample_rate = 0;  // These three are in hertz.
  double lowest = 0;
  double highest = 0;
};

// [dft_length / 2 + 1][count]
std::vector<double> mel_weights(const MelFilters& filters);

}  // namespace mini_infer::cpu
