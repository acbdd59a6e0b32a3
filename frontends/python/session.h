// A planned model that any number of Python's threads may run at once.
#pragma once

#include <atomic>

#include "mini_infer/mini_infer.h"

namespace mini_infer::python {

struct StopFlag {
  std::atomic<bool> is_set = false;
};

using Feed = std::vector<std::pair<std::string, Datum>>;

// Only the GIL guards its members. A mutex could be held by a thread that a fork leaves behind.
class Session {
 public:
  // Releases the GIL. Without bytes, the model is the config's.
  Session(const RunConfig& config, std::optional<std::string> bytes);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Releases the GIL, and runs on the replica with the least to do.
  std::vector<Datum> run(const std::vector<std::string>& outputs, const Feed& feed,
                         bool keep_on_device, const StopFlag* stop);

  // Destroys the contexts that are not running.
  void release_memory();

  const InferencePlan& plan() const { return replicas_.front().plan; }
  const ModelInfo& info() const { return info_; }
  std::vector<std::string> devices() const;

 private:
  struct Replica {
    InferencePlan plan;
    Device device;
    std::vector<ExecutionContext> idle;
    int running = 0;
  };

  Replica& choose_replica(const Feed& feed);
  bool lost_its_devices() const;

  std::vector<Replica> replicas_;
  ModelInfo info_;
  size_t turn_ = 0;
  pid_t process_;
};

}  // namespace mini_infer::python
