// The same bytes as each of the settings files of a language model.
#include <tuple>

#include "tests/fuzz/harness.h"

using namespace mini_infer;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const char* name : {"config.json", "generation_config.json", "genai_config.json"}) {
    fuzz::scratch_file(name, fuzz::bytes_at(data, size));
  }

  // Naming the decoder keeps the settings from leading to some other file.
  std::ignore = Generator::open(fuzz::scratch_file("model.onnx", ""), fuzz::frugal());
  return 0;
}
