// A bar on standard error, drawn only if that is a terminal.
#pragma once

#include "frontends/cli/timing.h"

namespace mini_infer::cli {

class Progress {
 public:
  Progress(size_t done, size_t total, const char* label = "")
      : label_(label), resumed_(done), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void draw(size_t done);

  // Makes room for other text.
  void erase();

 private:
  const char* label_;
  size_t resumed_;
  size_t total_;
  Stopwatch elapsed_;
  bool is_drawn_ = false;
};

}  // namespace mini_infer::cli
