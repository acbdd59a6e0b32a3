// The same bytes as a .npy, a .pb and a .npz file.
#include <cstdlib>
#include <tuple>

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

  const std::string archive = fuzz::scratch_file("tensors.npz", fuzz::bytes_at(data, size));
  if (const auto names = npz_names(archive); names.ok()) {
    std::ignore = read_tensor(archive, names.value().back());
  }
  return 0;
}
