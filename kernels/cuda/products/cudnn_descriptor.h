#pragma once

#include <array>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "kernels/cuda/error.h"
#include "kernels/cuda/products/cudnn_library.h"

namespace mini_infer::cuda {

inline void check(cudnnStatus_t status, const char* action) {
  if (status != CUDNN_STATUS_SUCCESS) {
    std::array<char, 512> detail{};
    libcudnn().cudnnGetLastErrorString(detail.data(), detail.size());
    throw Error(std::string(action) + " failed: " + libcudnn().cudnnGetErrorString(status) + " " +
                detail.data());
  }
}

// A descriptor of cuDNN's graph API. It keeps alive the descriptors that it refers to.
class CudnnDescriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit CudnnDescriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t raw = nullptr;
    check(libcudnn().cudnnBackendCreateDescriptor(type, &raw), "cudnnBackendCreateDescriptor");
    handle_.reset(raw, libcudnn().cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <typename T>
  CudnnDescriptor& set(Attribute attribute, const T& value) {
    return set_array(attribute, &value, 1);
  }

  template <typename T>
  CudnnDescriptor& set(Attribute attribute, const std::vector<T>& values) {
    return set_array(attribute, values.data(), values.size());
  }

  // False where cuDNN does not support what has been described.
  bool try_finalize() {
    const cudnnStatus_t status = libcudnn().cudnnBackendFinalize(get());
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED ||
        CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_BAD_PARAM) {
      return false;
    }
    check(status, "cudnnBackendFinalize");
    return true;
  }

  CudnnDescriptor& finalize() {
    check(libcudnn().cudnnBackendFinalize(get()), "cudnnBackendFinalize");
    return *this;
  }

  template <typename T>
  std::vector<T> read(Attribute attribute, int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(read_array(attribute, type_of<T>(), values.data(), most));
    return values;
  }

  std::vector<CudnnDescriptor> read_descriptors(Attribute attribute,
                                                cudnnBackendDescriptorType_t type,
                                                int64_t most = 1) const {
    std::vector<CudnnDescriptor> descriptors;
    std::vector<cudnnBackendDescriptor_t> handles;
    handles.reserve(most);
    for (int64_t i = 0; i < most; ++i) {
      handles.push_back(descriptors.emplace_back(type).get());
      descriptors.back().parts_ = parts_;
    }
    const int64_t count =
        read_array(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.data(), most);
    descriptors.erase(descriptors.begin() + count, descriptors.end());
    return descriptors;
  }

 private:
  template <typename T>
  static constexpr cudnnBackendAttributeType_t type_of() {
    if constexpr (std::is_same_v<T, int64_t>) {
      return CUDNN_TYPE_INT64;
    } else if constexpr (std::is_same_v<T, bool>) {
      return CUDNN_TYPE_BOOLEAN;
    } else if constexpr (std::is_same_v<T, float>) {
      return CUDNN_TYPE_FLOAT;
    } else if constexpr (std::is_same_v<T, void*>) {
      return CUDNN_TYPE_VOID_PTR;
    } else if constexpr (std::is_same_v<T, cudnnHandle_t>) {
      return CUDNN_TYPE_HANDLE;
    } else if constexpr (std::is_same_v<T, cudnnDataType_t>) {
      return CUDNN_TYPE_DATA_TYPE;
    } else if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>) {
      return CUDNN_TYPE_CONVOLUTION_MODE;
    } else if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>) {
      return CUDNN_TYPE_POINTWISE_MODE;
    } else if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>) {
      return CUDNN_TYPE_HEUR_MODE;
    } else if constexpr (std::is_same_v<T, cudnnBackendKnobType_t>) {
      return CUDNN_TYPE_KNOB_TYPE;
    } else if constexpr (std::is_same_v<T, cudnnBackendNumericalNote_t>) {
      return CUDNN_TYPE_NUMERICAL_NOTE;
    } else {
      static_assert(std::is_same_v<T, cudnnBackendBehaviorNote_t>);
      return CUDNN_TYPE_BEHAVIOR_NOTE;
    }
  }

  template <typename T>
  CudnnDescriptor& set_array(Attribute attribute, const T* values, int64_t count) {
    if constexpr (std::is_same_v<T, CudnnDescriptor>) {
      std::vector<cudnnBackendDescriptor_t> handles;
      handles.reserve(count);
      for (int64_t i = 0; i < count; ++i) {
        parts_.insert(parts_.end(), values[i].parts_.begin(), values[i].parts_.end());
        handles.push_back(parts_.emplace_back(values[i].handle_).get());
      }
      check(libcudnn().cudnnBackendSetAttribute(get(), attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                                count, handles.data()),
            "cudnnBackendSetAttribute");
    } else {
      check(libcudnn().cudnnBackendSetAttribute(get(), attribute, type_of<T>(), count, values),
            "cudnnBackendSetAttribute");
    }
    return *this;
  }

  int64_t read_array(Attribute attribute, cudnnBackendAttributeType_t type, void* values,
                     int64_t most) const {
    int64_t count = 0;
    check(libcudnn().cudnnBackendGetAttribute(get(), attribute, type, most, &count, values),
          "cudnnBackendGetAttribute");
    return count < most ? count : most;
  }

  std::vector<std::shared_ptr<void>> parts_;
  std::shared_ptr<void> handle_;
};

}  // namespace mini_infer::cuda
