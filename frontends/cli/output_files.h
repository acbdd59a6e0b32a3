// Results on their way to files.
#pragma once

#include "frontends/cli/journal.h"
#include "frontends/cli/reports.h"

namespace mini_infer::cli {

// FOLDER/NAME.npy for each name, with `_` for what a file's name cannot hold.
std::vector<std::string> npy_paths(const std::string& folder,
                                   const std::vector<std::string>& names);

// Each once, in order.
std::vector<std::string> output_names(const InferencePlan& plan);

// Takes the results of one run after another. A failed run replaces no earlier file.
class OutputFiles {
 public:
  // Fails now, and not after the last batch, if one of the config's files cannot be written.
  explicit OutputFiles(const RunConfig& config);

  // Keeps the results that an interrupted run left for the first images, and says for how many.
  size_t resume(const std::vector<std::string>& images);

  // Also writes each output to the folder, unless that is empty. A .npy file joins what it is
  // given along the first axis.
  void add(RunResult& result, const std::string& folder);

  void finish();

 private:
  struct Array {
    std::string output;
    std::vector<Tensor> parts;
  };

  void add_array(const std::string& path, OutputResult& output);

  const RunConfig& config_;
  std::map<std::string, Array> arrays_;      // By path.
  std::map<std::string, Journal> journals_;  // By output.
};

}  // namespace mini_infer::cli
