#include "host/backends/processor_name.h"

#include <algorithm>
#include <map>

namespace mini_infer {

std::string processor_name(std::istream&& cpuinfo) {
  std::map<std::string, std::string> facts;
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    const std::string key = line.substr(0, line.find_first_of("\t:"));
    facts[key] = line.substr(std::min(line.find(':') + 2, line.size()));
  }

  // An Arm core has only numbers: its maker's and its design's.
  std::string name = "CPU";
  if (facts.contains("CPU part")) {
    name = "Arm " + facts["CPU implementer"] + " " + facts["CPU part"];
  } else if (facts.contains("model name")) {
    name = facts["model name"];
  }

  const std::string extensions = " " + facts["flags"] + facts["Features"] + " ";
  for (const std::string extension :
       {"avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "asimddp"}) {
    if (extensions.find(" " + extension + " ") != std::string::npos) {
      name += " " + extension;
    }
  }
  return name;
}

}  // namespace mini_infer
