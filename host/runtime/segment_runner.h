// Runs one segment at whatever shapes come, and keeps what it has prepared for the recent ones.
#pragma once

#include "host/runtime/prepared_segment.h"

namespace mini_infer {

class SegmentRunner {
 public:
  SegmentRunner(Frame& frame, const Segment& segment);
  SegmentRunner(const SegmentRunner&) = delete;
  SegmentRunner& operator=(const SegmentRunner&) = delete;

  // Both are for the frame's present symbols.
  void reserve() { prepare().reserve(); }
  void run(StepWatcher* watcher);

  // Of the last run.
  void list_arena(std::vector<ArenaBlock>& blocks) const;

 private:
  bool has_last_runs_symbols();
  PreparedSegment& prepare();
  std::vector<std::shared_ptr<ConfiguredStep>> configure_steps(
      const std::shared_ptr<const Shapes>& shapes);

  SegmentContext context_;
  size_t most_recent_;
  std::list<PreparedSegment> recent_;  // The last used first.
  std::map<std::vector<int64_t>, std::list<PreparedSegment>::iterator> by_sizes_;
  std::vector<std::shared_ptr<ConfiguredStep>> last_configured_;

  // The symbols, then the capacities, for which the first of recent_ and the shape data are right.
  std::optional<std::vector<int64_t>> last_symbols_;
  std::vector<int64_t> symbols_;
};

}  // namespace mini_infer
