#pragma once

#include <algorithm>
#include <cstdint>

namespace mini_infer::cpu {

// A non-owning handle on a thread pool. The default one runs everything on the calling thread.
//
// Each worker starts on its own contiguous share of the tasks and then steals, so neighbouring
// tasks should share data. Bodies must not throw, and must not call the pool again.
class Parallel {
 public:
  using Task = void (*)(void* user, int64_t task, int32_t worker);
  using ParallelFor = void (*)(void* pool, int64_t tasks, Task task, void* user);

  Parallel() = default;
  Parallel(void* pool, ParallelFor parallel_for, int32_t threads)
      : pool_(pool), parallel_for_(parallel_for), threads_(threads) {}

  int32_t threads() const { return threads_; }

  // Calls body(task, worker) for each task in [0, tasks), with worker in [0, threads()).
  template <typename Body>
  void for_each(int64_t tasks, Body body) const {
    if (threads_ == 1 || tasks <= 1) {
      for (int64_t task = 0; task < tasks; ++task) {
        body(task, int32_t{0});
      }
      return;
    }
    const Task call_body = [](void* user, int64_t task, int32_t worker) {
      (*static_cast<Body*>(user))(task, worker);
    };
    parallel_for_(pool_, tasks, call_body, &body);
  }

  // Calls body(begin, end) on ranges that cover [0, count). A range is split only into parts of
  // `grain` items or more: as many as are worth waking a thread for.
  template <typename Body>
  void for_ranges(int64_t count, int64_t grain, Body body) const {
    if (count <= 0) {
      return;
    }
    const int64_t most = threads_ == 1 ? 1 : threads_ * kRangesPerThread;
    const int64_t ranges = std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1, most);
    for_each(ranges, [&](int64_t range, int32_t /*worker*/) {
      body(count * range / ranges, count * (range + 1) / ranges);
    });
  }

 private:
  // More than one, so that a thread that is late can be relieved of some.
  static constexpr int64_t kRangesPerThread = 4;

  void* pool_ = nullptr;
  ParallelFor parallel_for_ = nullptr;
  int32_t threads_ = 1;
};

}  // namespace mini_infer::cpu
