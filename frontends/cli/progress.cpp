#include "frontends/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

namespace mini_infer::cli {

void Progress::draw(size_t done) {
  constexpr size_t kWidth = 30;

  if (done <= resumed_ || done >= total_ || isatty(STDERR_FILENO) == 0) {
    return;
  }

  const double rate = static_cast<double>(done - resumed_) / elapsed_.milliseconds() * 1e3;
  const auto seconds_left = static_cast<int64_t>(static_cast<double>(total_ - done) / rate);
  fmt::print(stderr, "\r{}[{:{}}] {}/{}  {:.1f} a second  {}:{:02} left", label_,
             std::string(kWidth * done / total_, '#'), kWidth, done, total_, rate,
             seconds_left / 60, seconds_left % 60);
  is_drawn_ = true;
}

void Progress::erase() {
  if (std::exchange(is_drawn_, false)) {
    fmt::print(stderr, "\r\x1b[K");
  }
}

}  // namespace mini_infer::cli
