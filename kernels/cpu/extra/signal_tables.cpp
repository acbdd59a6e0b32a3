#include "kernels/cpu/extra/signal_tables.h"

#include <cmath>
#include <numbers>

namespace mini_infer::cpu {
namespace {

// The edges are evenly spaced in log(1 + hertz / 700). Returns one's bin.
double mel_edge(const MelFilters& filters, int64_t index) {
  constexpr double kCorner = 700;
  const double low = std::log1p(filters.lowest / kCorner);
  const double high = std::log1p(filters.highest / kCorner);
  const double hertz = kCorner * std::expm1(low + (high - low) * static_cast<double>(index) /
                                                      static_cast<double>(filters.count + 2));
  return std::floor(static_cast<double>(filters.dft_length + 1) * hertz / filters.sample_rate);
}

}  // namespace

std::vector<double> cosine_window(const std::array<double, 3>& terms, int64_t size, bool periodic) {
  std::vector<double> table(size);
  const auto period = static_cast<double>(size - (periodic ? 0 : 1));
  for (int64_t i = 0; i < size; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
    table[i] = terms[0] - terms[1] * std::cos(angle) + terms[2] * std::cos(2 * angle);
  }
  return table;
}

// Each filter is a triangle from one edge over the next to the one after.
std::vector<double> mel_weights(const MelFilters& filters) {
  const int64_t bins = filters.dft_length / 2 + 1;
  std::vector<double> table(bins * filters.count);

  for (int64_t filter = 0; filter < filters.count; ++filter) {
    const double left = mel_edge(filters, filter);
    const double top = mel_edge(filters, filter + 1);
    const double right = mel_edge(filters, filter + 2);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto x = static_cast<double>(bin);
      const double slope = x < top ? (x - left) / (top - left) : (right - x) / (right - top);
      table[bin * filters.count + filter] = x == top ? 1 : left <= x && x < right ? slope : 0;
    }
  }
  return table;
}

}  // namespace mini_infer::cpu
