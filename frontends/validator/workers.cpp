#include "frontends/validator/workers.h"

#include "frontends/validator/together.h"

namespace mini_infer::validator {

void Workers::run(int64_t task_count, ThreadPool::Task task, void* user) {
  // As in the pool, a task that has tasks of its own does them alone.
  if (task_count <= 1 || is_busy_.exchange(true)) {
    for (int64_t index = 0; index < task_count; ++index) {
      task(user, index, 0);
    }
    return;
  }
  has_shared_work_ = true;

  const auto worker_of = [&](int64_t index) {
    return static_cast<int>(index * count_ / task_count);
  };
  const auto do_share = [&](int worker) {
    const int64_t first = (task_count * worker + count_ - 1) / count_;
    for (int64_t index = first; index < task_count && worker_of(index) == worker; ++index) {
      task(user, index, worker);
    }
  };

  if (order_ == Order::kAtOnce || order_ == Order::kInTurns) {
    Together(count_, order_ == Order::kAtOnce ? Pace::kAtOnce : Pace::kInTurns).run(do_share);
  } else {
    for (int64_t step = 0; step < task_count; ++step) {
      const int64_t index = order_ == Order::kForwards ? step : task_count - 1 - step;
      task(user, index, worker_of(index));
    }
  }
  is_busy_ = false;
}

}  // namespace mini_infer::validator
