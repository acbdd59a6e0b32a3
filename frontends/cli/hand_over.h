// What only the Python package can do: text, serving and the hub.
#pragma once

#include <string>
#include <vector>

namespace mini_infer::cli {

// Replaces this process by the package's command. Fails, with what to install, if there is none.
[[noreturn]] void hand_over(const std::vector<std::string>& arguments);

// Whether there is a Python that is known to have the package, and not just one on the PATH.
bool knows_a_python();

// Has the package download what `hf://...` names, and returns its path.
std::string fetch_with_python(const std::string& name);

}  // namespace mini_infer::cli
