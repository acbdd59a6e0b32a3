#pragma once

#include <istream>
#include <string>

namespace mini_infer {

// The first processor in the text of /proc/cpuinfo. Timings and plans are kept under this name.
// Virtual machines give many processors one name, so the vector extensions are part of it.
std::string processor_name(std::istream&& cpuinfo);

}  // namespace mini_infer
