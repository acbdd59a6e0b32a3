// What tells whether the results of an interrupted run still hold.
#pragma once

#include "frontends/cli/batches.h"
#include "frontends/cli/journal.h"
#include "frontends/cli/target.h"

namespace mini_infer::cli {

// Changes with any setting that decides this output's lines. Those that only decide the speed, such
// as `batch` and `threads`, may change between a run and its resumption.
size_t settings_hash(const RunConfig& config, const std::string& output);

// Call it once everything but the images has been read. A file that changes after that then only
// makes a later run do more than it had to.
std::vector<StampedImage> stamp_images(const Target& target, const Options& options,
                                       const BatchReader& batches);

}  // namespace mini_infer::cli
