// Results on their way to files.
#pragma once

#include "frontends/cli/array_file.h"
#include "frontends/cli/journal.h"
#include "frontends/cli/output_guard.h"
#include "frontends/cli/reports.h"

namespace mini_infer::cli {

// FOLDER/NAME.npy for each name, with `_` for what a file's name cannot hold.
std::vector<std::string> npy_paths(const std::string& folder,
                                   const std::vector<std::string>& names);

// Each once, in order.
std::vector<std::string> output_names(const InferencePlan& plan);

// How many of the first images need not run again, and how many of those were skipped.
struct Resumption {
  size_t done = 0;
  size_t skipped = 0;
};

// Takes the results of one run after another. A failed run replaces no earlier file.
class OutputFiles {
 public:
  // Fails now, and not after the last batch, if one of the files cannot or must not be written.
  OutputFiles(const Target& target, const Options& options, const std::vector<std::string>& outputs,
              bool lists_images);

  // Keeps what an interrupted run left for the first images, as far as it still holds.
  Resumption resume(std::vector<StampedImage> images);

  // Also notes in each output which file holds it.
  void add(RunResult& result);

  void finish();

  const OutputGuard& guard() const { return guard_; }

 private:
  using Arrays = std::map<std::string, ArrayFile>;  // By output.

  void add_folder(const std::string& folder, const std::vector<std::string>& outputs,
                  bool lists_images);

  const RunConfig& config_;
  bool prints_every_result_;
  OutputGuard guard_;
  std::map<std::string, Journal> journals_;  // By output.
  Arrays arrays_;                            // The config's.
  std::vector<Arrays> folders_;              // For --output-dir: one, or one for each input set.
  size_t runs_ = 0;
  std::vector<StampedImage> images_;
  size_t images_done_ = 0;
};

}  // namespace mini_infer::cli
