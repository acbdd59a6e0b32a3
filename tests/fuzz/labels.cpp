// The same bytes as a label file of each kind.
#include <tuple>

#include "tests/fuzz/harness.h"

using namespace mini_infer;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const char* name : {"labels.txt", "labels.csv", "labels.json", "labels.yaml"}) {
    std::ignore = Ranking::create({.labels = fuzz::scratch_file(name, fuzz::bytes_at(data, size))});
  }
  return 0;
}
