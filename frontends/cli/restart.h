// Some packs cannot be loaded into this process as it was started.
#pragma once

#include "frontends/cli/commands.h"

namespace mini_infer::cli {

// Starts the command again, with what these files need. Returns if the process has it all.
void restart_for_packs(const Options& options, const std::vector<std::string>& files);

}  // namespace mini_infer::cli
