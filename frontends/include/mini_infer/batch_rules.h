#pragma once

#include "mini_infer/session.h"

namespace mini_infer {

// Which requests may share a run of a model, without changing each other's answers.
//
// The host knows no operator, so it finds out by trial. It runs the same rows alone, and between
// neighbours that are zero, small, huge or NaN. Their answer has to stay the same.
struct MINI_INFER_API BatchRules {
  struct Size {
    int64_t rows = 1;
    int64_t length = 0;
  };

  bool joins_rows = false;  // Along the first axis.
  std::string mask;         // If not empty, lengths may differ: this input hides the padding.
  std::string reason;       // Why no more than that is allowed.
  double tolerance = 0;     // The relative L2 error that another size of batch may bring.

  // Both are counted in positions: a run's rows times their padded length.
  int64_t largest_run = 2048;
  int64_t cost_of_a_run = 2;  // Apart from that of its positions.

  // The config is the one that the session was opened with.
  static BatchRules find(const Session& session, const EngineConfig& config);

  // Divides requests into runs at the least cost, so that short texts are not padded for a long
  // one. Each run is a list of indices.
  std::vector<std::vector<size_t>> group(const std::vector<Size>& requests,
                                         int64_t most_rows) const;
};

}  // namespace mini_infer
