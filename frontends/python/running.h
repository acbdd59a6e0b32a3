// A session's runs as Python needs them: without the GIL, open to Ctrl-C, and in DLPack's order.
#pragma once

#include <atomic>

#include "mini_infer/mini_infer.h"

namespace mini_infer::python {

struct StopFlag {
  std::atomic<bool> is_set = false;
};

using Feed = std::vector<std::pair<std::string, Datum>>;

// Without bytes, the model is the config's.
Session open_session(const RunConfig& config, std::optional<std::string> bytes);

std::vector<Datum> run_session(const Session& session, std::vector<std::string> outputs, Feed feed,
                               bool keep_on_device, const StopFlag* stop, State* state);

}  // namespace mini_infer::python
