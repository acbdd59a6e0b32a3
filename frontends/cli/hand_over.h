// What only the Python package can do: text and serving.
#pragma once

#include <string>
#include <vector>

namespace mini_infer::cli {

// Replaces this process by the package's command. Fails, with what to install, if there is none.
[[noreturn]] void hand_over(const std::vector<std::string>& arguments);

// Whether there is a Python that is known to have the package, and not just one on the PATH.
bool knows_a_python();

}  // namespace mini_infer::cli
