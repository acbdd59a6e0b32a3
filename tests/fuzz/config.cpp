// A YAML config, and the same text as a `--set KEY=VALUE`. Nothing that it names is run or written.
#include <tuple>

#include "tests/fuzz/harness.h"

using namespace mini_infer;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(fuzz::bytes_at(data, size));
  if (const auto config = RunConfig::load(fuzz::scratch_file("config.yaml", text)); config.ok()) {
    config.value().replicas();
    std::ignore = config.value().check_task();
  }

  if (const size_t equals = text.find('='); equals != std::string::npos) {
    std::ignore = RunConfig().set(text.substr(0, equals), text.substr(equals + 1));
  }
  return 0;
}
