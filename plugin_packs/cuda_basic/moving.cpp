#include "plugin_packs/cuda_basic/moving.h"

#include <array>
#include <cstring>

#include "kernels/cuda/copy.h"

namespace mini_infer::cuda_packs {

void run_copies(const Call& call, onnx_ops::Copies copies, cudaStream_t stream) {
  std::erase_if(copies, [](const onnx_ops::Copy& copy) { return copy.size() == 0; });

  for (onnx_ops::Copy& copy : copies) {
    // In the order of the output's layout, so that neighbouring threads write neighbours.
    std::ranges::sort(copy.axes, std::greater(), &onnx_ops::CopyAxis::target_stride);

    cuda::Shape shape;
    cuda::Strides from;
    cuda::Strides to;
    for (const onnx_ops::CopyAxis& axis : copy.axes) {
      shape.push_back(axis.size);
      from.push_back(axis.source_stride);
      to.push_back(axis.target_stride);
    }

    const OutputTensor y = call.output(copy.target);
    const auto bytes = static_cast<int64_t>(size_of(y.dtype()));
    const auto* source = static_cast<const char*>(call.input(copy.source).raw());
    cuda::strided_copy(bytes, shape, {source + copy.source_offset * bytes, from},
                       static_cast<char*>(y.raw()) + copy.target_offset * bytes, to, stream);
  }
}

void fill(const OutputTensor& y, const std::optional<Tensor>& scalar, float otherwise,
          cudaStream_t stream) {
  std::array<char, sizeof(int64_t)> bytes{};
  const bool is_converted = Floats::visit(y.dtype(), [&]<class T>(TypeTag<T>) {
    const T value = saturate<T>(scalar ? scalar->scalar<float>() : otherwise);
    std::memcpy(bytes.data(), &value, sizeof(value));
  });
  if (!is_converted && scalar) {
    std::memcpy(bytes.data(), scalar->raw(), size_of(y.dtype()));
  } else if (y.dtype() == DataType::kFloat64) {
    const double value = otherwise;
    std::memcpy(bytes.data(), &value, sizeof(value));
  }
  cuda::fill(size_of(y.dtype()), y.size(), bytes.data(), y.raw(), stream);
}

}  // namespace mini_infer::cuda_packs
