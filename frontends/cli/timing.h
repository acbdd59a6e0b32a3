// Clocks and statistics for the commands that measure.
#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>

#include "frontends/cli/commands.h"
#include "frontends/cli/reports.h"

namespace mini_infer::cli {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

// Calls the body --runs times, or else for --seconds and at least once.
template <class Body>
void repeat_runs(const Options& options, const Body& body) {
  const Stopwatch elapsed;
  int64_t runs = 0;
  do {
    body();
    ++runs;
  } while (options.runs > 0 ? runs < options.runs : elapsed.milliseconds() < options.seconds * 1e3);
}

inline Latency summarise(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  const auto percentile = [&](size_t percent) {
    return times[(times.size() * percent + 99) / 100 - 1];
  };
  return {times.front(), percentile(50), percentile(90), percentile(99),
          std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size())};
}

inline void warm_up(ExecutionContext& context, const Options& options) {
  for (int run = 0; run < options.warmup; ++run) {
    context.execute().check();
  }
}

}  // namespace mini_infer::cli
