// Times single steps on the device's clock, and names them for its profiler.
#pragma once

#include "host/backends/device_backend.h"

namespace mini_infer {

class StepTimer {
 public:
  explicit StepTimer(Stream& stream) : stream_(stream) {}

  template <class Work>
  void time(int step, const std::string& name, const Work& work) {
    const Stream::Range range(stream_, name);
    Stream::Object start = stream_.record_event();
    work();
    intervals_.push_back({step, std::move(start), stream_.record_event()});
  }

  // Once the stream has finished. A step that did not run took no time.
  std::vector<double> seconds(size_t step_count) const {
    std::vector<double> seconds(step_count);
    for (const auto& [step, start, stop] : intervals_) {
      seconds[step] = stream_.seconds_between(start, stop);
    }
    return seconds;
  }

 private:
  struct Interval {
    int step;
    Stream::Object start;
    Stream::Object stop;
  };

  Stream& stream_;
  std::vector<Interval> intervals_;
};

}  // namespace mini_infer
