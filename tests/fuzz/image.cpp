// An image, decoded, turned and resized. The libraries parse it; this tests how we drive them.
#include <cstdlib>

#include "tests/fuzz/harness.h"

using namespace mini_infer;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const int64_t channels = size % 2 == 0 ? 1 : 3;
  const TensorInfo input{.dtype = DataType::kUInt8, .shape = {1, channels, 8, 8}};
  const ImageOptions options{.fit = static_cast<Fit>(size % 3)};

  const Result<Tensor> image =
      ImageReader::create(input, options).value().decode(fuzz::bytes_at(data, size));
  if (image.ok() && image.value().shape() != Shape{1, channels, 8, 8}) {
    std::abort();
  }
  return 0;
}
