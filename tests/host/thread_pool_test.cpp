#include "host/backends/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

namespace mini_infer {
namespace {

// Whether each task ran once, and no two ran at a time under one worker's number.
bool runs_each_task_once(ThreadPool& pool, int task_count) {
  struct Job {
    std::vector<std::atomic<int>> runs;
    std::vector<std::atomic<int>> inside;
    std::atomic<bool> clashed = false;
  } job{std::vector<std::atomic<int>>(task_count), std::vector<std::atomic<int>>(pool.size())};

  pool.run(
      task_count,
      [](void* user, int64_t index, int32_t worker) {
        Job& shared = *static_cast<Job*>(user);
        if (++shared.inside.at(worker) != 1) {
          shared.clashed = true;
        }
        ++shared.runs[index];
        --shared.inside[worker];
      },
      &job);
  return !job.clashed && std::count(job.runs.begin(), job.runs.end(), 1) == task_count;
}

// Its two tasks end only if they run at the same time.
bool has_a_second_thread(ThreadPool& pool) {
  struct Job {
    std::atomic<int> arrived = 0;
    std::atomic<int> met = 0;
  } job;

  pool.run(
      2,
      [](void* user, int64_t /*index*/, int32_t /*worker*/) {
        Job& shared = *static_cast<Job*>(user);
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
        for (++shared.arrived; shared.arrived < 2 && std::chrono::steady_clock::now() < deadline;) {
          std::this_thread::yield();
        }
        shared.met += shared.arrived == 2 ? 1 : 0;
      },
      &job);
  return job.met == 2;
}

TEST(Threads, RunEachTaskOnce) {
  for (const int size : {1, 2, 5}) {
    const auto pool = ThreadPool::shared(size);
    for (int task_count = 0; task_count < 200; ++task_count) {
      ASSERT_TRUE(runs_each_task_once(*pool, task_count)) << size << " threads, " << task_count;
    }
  }
}

TEST(Threads, ServeSeveralCallersAtOnce) {
  const auto pool = ThreadPool::shared(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int job = 0; job < 300; ++job) {
        ASSERT_TRUE(runs_each_task_once(*pool, 37));
      }
    });
  }
}

// The first caller's tasks would keep every worker busy for as long as the second is waiting.
TEST(Threads, LeaveALongJobForANewcomer) {
  const auto pool = ThreadPool::shared(4);
  std::atomic<bool> has_begun = false;
  std::atomic<bool> is_over = false;
  const std::jthread first([&] {
    pool->for_each(1'000'000, [&](int64_t /*index*/) {
      has_begun = true;
      if (!is_over) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  });

  while (!has_begun) {
    std::this_thread::yield();
  }
  EXPECT_TRUE(has_a_second_thread(*pool));
  is_over = true;
}

TEST(Threads, TakeAJobFromWithinATask) {
  const auto pool = ThreadPool::shared(3);
  pool->for_each(50, [&](int64_t /*index*/) { EXPECT_TRUE(runs_each_task_once(*pool, 9)); });
}

TEST(Threads, WakeFromSleep) {
  const auto pool = ThreadPool::shared(2);
  ASSERT_TRUE(has_a_second_thread(*pool));
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_TRUE(has_a_second_thread(*pool));
}

TEST(ThreadsDeathTest, AChildProcessStartsItsOwn) {
  auto pool = ThreadPool::shared(2);
  ASSERT_TRUE(has_a_second_thread(*pool));

  const auto in_child = [&] {
    const bool is_parallel = has_a_second_thread(*pool);
    pool.reset();
    std::_Exit(is_parallel ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace mini_infer
