// The pictures with their boxes, on their way to the folder that `draw` names.
#pragma once

#include <filesystem>

#include "frontends/cli/output_guard.h"
#include "frontends/cli/reports.h"

namespace mini_infer::cli {

class Drawings {
 public:
  // Without a folder it writes nothing. Fails if a drawing would replace an input.
  Drawings(const std::string& folder, const std::vector<std::string>& images,
           const OutputGuard& guard);

  // Any thread may call it.
  void write(const std::vector<RunResult>& results) const;

 private:
  std::string path_for(const std::string& image) const;

  std::filesystem::path folder_;
  std::filesystem::path root_;  // The deepest folder that holds all the images.
};

}  // namespace mini_infer::cli
