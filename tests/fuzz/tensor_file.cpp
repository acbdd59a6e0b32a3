// The same bytes as a .npy file and as a .pb file.
#include <cstdlib>
#include <cstring>

#include "tests/fuzz/harness.h"

using namespace mini_infer;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const char* name : {"tensor.npy", "tensor.pb"}) {
    const Result<NamedTensor> read =
        read_tensor(fuzz::scratch_file(name, fuzz::bytes_at(data, size)));

    // Every element comes from the file.
    if (read.ok() && read.value().tensor.size() > size) {
      std::abort();
    }
  }
  return 0;
}
