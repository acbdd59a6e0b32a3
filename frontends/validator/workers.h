// The threads that a plugin gets in a trial. Unless a check asks otherwise they work one after the
// other, so that a race cannot pass for another fault.
#pragma once

#include <atomic>

#include "host/registry/invocation.h"

namespace mini_infer::validator {

class Workers : public TaskRunner {
 public:
  // The same on every machine.
  static constexpr int kUsualCount = 4;

  enum class Order { kForwards, kBackwards, kAtOnce, kInTurns };

  explicit Workers(int count) : count_(count) {}

  // Serves the call from now on.
  void join(Invocation& call) {
    call.thread_count = count_;
    call.task_runner = this;
  }

  void set_order(Order order) { order_ = order; }

  // Whether it has been given several tasks at a time.
  bool has_shared_work() const { return has_shared_work_; }

  void run(int64_t task_count, ThreadPool::Task task, void* user) override;

 private:
  int count_;
  Order order_ = Order::kForwards;
  bool has_shared_work_ = false;
  std::atomic<bool> is_busy_ = false;
};

}  // namespace mini_infer::validator
