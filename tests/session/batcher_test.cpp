#include "mini_infer/batcher.h"

#include <gmock/gmock.h>

#include <future>
#include <random>
#include <thread>

namespace mini_infer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class T>
Tensor tensor_of(const Shape& shape, const std::vector<T>& values) {
  Tensor tensor = Tensor::create(sdk::kDataTypeOf<T>, shape).value();
  std::ranges::copy(values, tensor.elements<T>().begin());
  return tensor;
}

std::vector<float> answer_of(const Batcher::Job& job) {
  const Tensor tensor = std::get<Tensor>(job.outputs().value().front());
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

// Looks each id up in a table whose entry i is 10 i, and may subtract the run's largest result.
Session look_up(bool subtracts_largest = false) {
  std::vector<float> table(200);
  std::ranges::generate(table, [next = -10.0F]() mutable { return next += 10; });

  Graph graph{.inputs = {{"ids", DataType::kInt64, {"rows", "length"}},
                         {"attention_mask", DataType::kInt64, {"rows", "length"}}},
              .outputs = {subtracts_largest ? "difference" : "found"},
              .constants = {{"table", Constant::of(tensor_of({200}, table))}}};
  graph.nodes = {
      {.op_type = "Gather", .version = 13, .inputs = {"table", "ids"}, .outputs = {"found"}},
      {.op_type = "ReduceMax", .version = 13, .inputs = {"found"}, .outputs = {"largest"}},
      {.op_type = "Sub", .version = 13, .inputs = {"found", "largest"}, .outputs = {"difference"}}};
  return Session::open(graph, RunConfig{.engine = {.threads = 1}}).value();
}

Batcher::Request request_for(const std::vector<int64_t>& ids) {
  const Shape shape = {1, std::ssize(ids)};
  return {{{"ids", tensor_of(shape, ids)},
           {"attention_mask", tensor_of(shape, std::vector<int64_t>(ids.size(), 1))}}};
}

Batcher::Job submit(Batcher& batcher, const std::vector<int64_t>& ids) {
  return batcher.submit(request_for(ids)).value();
}

// Keeps the batcher's thread busy while it lives, so that requests gather.
class Obstruction {
 public:
  explicit Obstruction(Batcher& batcher) {
    Batcher::Request request = request_for({0});
    request.on_done = [ended = end_.get_future().share()] { ended.wait(); };
    EXPECT_TRUE(batcher.submit(request)->outputs().ok());
  }

  ~Obstruction() { end_.set_value(); }

 private:
  std::promise<void> end_;
};

std::vector<Batcher::Job> gathered(Batcher& batcher, const std::vector<std::vector<int64_t>>& ids) {
  const Obstruction obstruction(batcher);
  std::vector<Batcher::Job> jobs;
  jobs.reserve(ids.size());
  for (const auto& row : ids) {
    jobs.push_back(submit(batcher, row));
  }
  return jobs;
}

class BatcherTest : public ::testing::Test {
 protected:
  const Session session_ = look_up();
  const BatchRules rules_ = BatchRules::find(session_, {});
};

TEST_F(BatcherTest, RequestsOfUnequalLengthsShareARun) {
  Batcher batcher(session_, rules_);
  const auto jobs = gathered(batcher, {{1, 2, 3}, {4}, {5, 6}});

  EXPECT_THAT(answer_of(jobs[0]), ElementsAre(10, 20, 30));
  EXPECT_THAT(answer_of(jobs[1]), ElementsAre(40));
  EXPECT_THAT(answer_of(jobs[2]), ElementsAre(50, 60));
  EXPECT_EQ(batcher.counts().requests, 4);
  EXPECT_EQ(batcher.counts().runs, 2);
}

TEST_F(BatcherTest, ABadRequestFailsAlone) {
  Batcher batcher(session_, rules_);
  const auto jobs = gathered(batcher, {{1}, {2}, {999}, {4}, {5}});

  EXPECT_THAT(jobs[2].outputs().status().message(), HasSubstr("Gather"));
  for (const int index : {0, 1, 3, 4}) {
    EXPECT_THAT(answer_of(jobs[index]), ElementsAre(10 * (index + 1)));
  }
  EXPECT_THAT(batcher.submit({})->outputs().status().message(), HasSubstr("ids"));
}

TEST_F(BatcherTest, AFullQueueRefusesUntilAJobIsCancelled) {
  Batcher batcher(session_, rules_, {.waiting = 1});
  const Obstruction obstruction(batcher);

  const Batcher::Job waiting = submit(batcher, {1});
  EXPECT_FALSE(batcher.submit(request_for({2})));
  EXPECT_FALSE(waiting.wait_for({}));

  waiting.cancel();
  EXPECT_TRUE(batcher.submit(request_for({2})));
  EXPECT_EQ(waiting.outputs().status().code(), StatusCode::kCancelled);
}

TEST_F(BatcherTest, EveryJobIsDoneOnceTheBatcherIsGone) {
  std::vector<Batcher::Job> jobs;
  {
    Batcher batcher(session_, rules_, {.rows = 1});
    jobs = gathered(batcher, std::vector<std::vector<int64_t>>(50, {1}));
  }
  EXPECT_TRUE(std::ranges::all_of(jobs, [](const auto& job) { return job.wait_for({}); }));
}

TEST_F(BatcherTest, ManyThreadsGetTheirOwnAnswers) {
  Batcher batcher(session_, rules_, {.rows = 5});
  const auto call = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int turn = 0; turn < 100; ++turn) {
      std::vector<int64_t> ids(1 + random() % 40);
      std::ranges::generate(ids, [&] { return random() % 200; });
      std::vector<float> expected(ids.size());
      std::ranges::transform(ids, expected.begin(), [](int64_t id) { return 10.0F * id; });
      EXPECT_EQ(answer_of(submit(batcher, ids)), expected);
    }
  };

  std::vector<std::jthread> callers(12);
  std::ranges::generate(callers, [&, seed = 0U]() mutable { return std::jthread(call, ++seed); });
}

TEST_F(BatcherTest, RulesThatProveWrongAreDropped) {
  const Session interacting = look_up(/*subtracts_largest=*/true);
  ASSERT_FALSE(BatchRules::find(interacting, {}).joins_rows);

  Batcher batcher(interacting, rules_);
  const auto jobs = gathered(batcher, {{1, 2}, {7, 9}});
  EXPECT_THAT(answer_of(jobs[0]), ElementsAre(-10, 0));
  EXPECT_THAT(answer_of(jobs[1]), ElementsAre(-20, 0));
  EXPECT_FALSE(batcher.rules().joins_rows);
}

// By trying every way to divide the requests whose bits are set.
int64_t least_cost(const BatchRules& rules, const std::vector<BatchRules::Size>& requests,
                   unsigned left) {
  int64_t least = left == 0 ? 0 : INT64_MAX;
  for (unsigned run = left; run != 0; run = (run - 1) & left) {
    int64_t length = 0;
    for (size_t index = 0; index < requests.size(); ++index) {
      length = std::max(length, (run >> index & 1) != 0 ? requests[index].length : 0);
    }
    const int rows = std::popcount(run);
    if (rows <= 3 && std::countr_zero(run) == std::countr_zero(left)) {
      least = std::min(
          least, rules.cost_of_a_run + rows * length + least_cost(rules, requests, left ^ run));
    }
  }
  return least;
}

TEST_F(BatcherTest, NoOtherGroupingIsCheaper) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<BatchRules::Size> requests(1 + random() % 7);
    std::ranges::generate(requests,
                          [&] { return BatchRules::Size{1, 1 + int64_t(random() % 40)}; });

    int64_t cost = 0;
    unsigned placed = 0;
    for (const std::vector<size_t>& run : rules_.group(requests, 3)) {
      cost += rules_.cost_of_a_run + std::ssize(run) * requests[run.back()].length;
      std::ranges::for_each(run, [&](size_t index) { placed += 1U << index; });
    }
    ASSERT_EQ(placed, (1U << requests.size()) - 1);
    EXPECT_EQ(cost, least_cost(rules_, requests, placed));
  }
}

}  // namespace
}  // namespace mini_infer
