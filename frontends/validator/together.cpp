#include "frontends/validator/together.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <future>
#include <latch>

#include "host/core/error.h"

namespace mini_infer::validator {
namespace {

// A turn's length varies, so that a loop is not always stopped in the same place. Turns also grow,
// so that long work needs few of them.
constexpr int64_t kShortestTurnNanoseconds = 4'000;
constexpr int64_t kLongestTurnNanoseconds = 20'000;
constexpr int kTurnsToDouble = 64;
constexpr int64_t kNanosecondsInASecond = 1'000'000'000;

int turn_signal() {
  return SIGRTMIN + 4;
}

void wait_for(sem_t& semaphore) {
  while (sem_wait(&semaphore) != 0) {
  }
}

}  // namespace

Together::Together(int count, Pace pace) : pace_(pace), seats_(count) {
  for (size_t index = 0; index < seats_.size(); ++index) {
    seats_[index].table = this;
    seats_[index].index = index;
    sem_init(&seats_[index].turn, 0, index == 0 ? 1 : 0);
  }

  struct sigaction action{};
  action.sa_sigaction = on_timer;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(turn_signal(), &action, nullptr);
}

Together::~Together() {
  for (Seat& seat : seats_) {
    sem_destroy(&seat.turn);
  }
}

void Together::run(const std::function<void(int)>& body) {
  std::latch start(std::ssize(seats_));
  const auto sit = [&](Seat& seat) {
    if (pace_ == Pace::kInTurns) {
      take_turns(seat, body);
    } else {
      start.arrive_and_wait();
      body(static_cast<int>(seat.index));
    }
  };

  // Each future waits for its thread when it is destroyed.
  std::vector<std::future<void>> others;
  for (size_t index = 1; index < seats_.size(); ++index) {
    others.push_back(std::async(std::launch::async, sit, std::ref(seats_[index])));
  }
  sit(seats_[0]);
  for (std::future<void>& other : others) {
    other.get();
  }
}

// A thread that waits for a lock which a stopped one holds is stopped in its turn, so none hangs.
void Together::take_turns(Seat& seat, const std::function<void(int)>& body) {
  wait_for(seat.turn);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = turn_signal();
  event.sigev_value.sival_ptr = &seat;
  event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
  const bool has_timer = timer_create(CLOCK_MONOTONIC, &event, &seat.timer) == 0;

  const Status status = capture([&] {
    if (!has_timer) {
      fail(StatusCode::kRuntime, "the validator cannot make a timer: {}", std::strerror(errno));
    }
    start_timer(seat);
    body(static_cast<int>(seat.index));
  });

  if (has_timer) {
    timer_delete(seat.timer);
  }
  seat.has_left = true;
  wake_next(seat);
  status.check();
}

void Together::on_timer(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int outer_errno = errno;
  Seat& seat = *static_cast<Seat*>(info->si_value.sival_ptr);

  if (seat.table->wake_next(seat)) {
    wait_for(seat.turn);
    ++seat.table->turns_;
    seat.table->start_timer(seat);
  }
  errno = outer_errno;
}

bool Together::wake_next(const Seat& seat) {
  for (size_t step = 1; step < seats_.size(); ++step) {
    if (Seat& next = seats_[(seat.index + step) % seats_.size()]; !next.has_left) {
      sem_post(&next.turn);
      return true;
    }
  }
  return false;
}

void Together::start_timer(const Seat& seat) {
  std::uniform_int_distribution draw(kShortestTurnNanoseconds, kLongestTurnNanoseconds);
  const int64_t length = draw(random_) * (kTurnsToDouble + turns_) / kTurnsToDouble;

  const itimerspec once{
      .it_value = {length / kNanosecondsInASecond, length % kNanosecondsInASecond}};
  timer_settime(seat.timer, 0, &once, nullptr);
}

}  // namespace mini_infer::validator
