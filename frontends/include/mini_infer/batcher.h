#pragma once

#include <chrono>

#include "mini_infer/batch_rules.h"

namespace mini_infer {

// Runs requests from any number of threads. Those that arrive while the model is busy share its
// next runs, so no request ever waits for company. One on which the model fails, fails alone.
//
// It has a thread for each of the session's replicas, and so does not survive a fork.
class MINI_INFER_API Batcher {
 public:
  struct Limits {
    int64_t rows = 32;      // In one shared run. A request with more runs by itself.
    size_t waiting = 1024;  // Requests.
  };

  struct Request {
    std::vector<std::pair<std::string, Datum>> inputs;  // Unchanged until the job is done.
    std::vector<std::string> outputs;                   // If empty, all.

    // Called once the job is done, on any thread. It must be quick, and must not throw.
    std::function<void()> on_done;
  };

  struct Counts {
    size_t waiting = 0;
    size_t requests = 0;  // That have left the queue to be run.
    size_t runs = 0;      // Into which they were gathered.
  };

  struct Work;

  // A handle to a request that was accepted. Any thread may use it, also after the batcher is gone.
  class MINI_INFER_API Job {
   public:
    // Whether it is done by then.
    bool wait_for(std::chrono::milliseconds time) const;

    // Waits for it.
    Result<std::vector<Datum>> outputs() const;

    // A job that waits will not run. A run stops once all of its jobs are cancelled.
    void cancel() const;

   private:
    friend class Batcher;

    explicit Job(std::shared_ptr<Work> work) : work_(std::move(work)) {}

    std::shared_ptr<Work> work_;
  };

  // The session must outlive it.
  Batcher(const Session& session, BatchRules rules, Limits limits);
  Batcher(const Session& session, BatchRules rules) : Batcher(session, std::move(rules), {}) {}

  // Cancels all that is not done.
  ~Batcher();

  // Returns at once. Nothing if the queue is full.
  std::optional<Job> submit(Request request);

  // They may have become stricter: now and then a request of a shared run is also run alone, and
  // sharing ends if the answers differ.
  BatchRules rules() const;

  Counts counts() const;

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace mini_infer
