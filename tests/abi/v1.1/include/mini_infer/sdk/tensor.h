// A view of a tensor that the host owns.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "mini_infer/sdk/error.h"
#include "mini_infer/sdk/small_types.h"
#include "mini_infer/sdk/view.h"

namespace mini_infer::sdk {

inline constexpr const char* kLinear = MI_LAYOUT_LINEAR;
inline constexpr const char* kChannelsLast = MI_LAYOUT_CHANNELS_LAST;
inline constexpr const char* kChw4 = MI_LAYOUT_CHW4;

// std::span<const T>, for C++17.
template <class T>
class Span {
 public:
  Span() = default;
  Span(const T* data, size_t size) : data_(data), size_(size) {}
  Span(const std::vector<T>& items) : Span(items.data(), items.size()) {}

  const T* data() const { return data_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T& operator[](size_t index) const { return data_[index]; }
  std::vector<T> to_vector() const { return {begin(), end()}; }

  friend bool operator==(Span a, Span b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(Span a, Span b) { return !(a == b); }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

// Checks an axis, which may count from the end, and returns it counted from the start.
inline int normalize_axis(int64_t axis, int rank) {
  require(-rank <= axis && axis < rank, "axis ", axis, " is outside a tensor of rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// An input, a constant or a field: a type, a shape, a layout and read-only elements.
class Tensor {
 public:
  explicit Tensor(const mi_tensor* tensor) : tensor_(tensor) {}

  DataType dtype() const { return static_cast<DataType>(tensor_->dtype); }
  int rank() const { return tensor_->rank; }
  Span<int64_t> dims() const { return {tensor_->dims, static_cast<size_t>(rank())}; }
  int64_t dim(int axis) const { return tensor_->dims[normalize_axis(axis, rank())]; }
  std::string_view layout() const { return tensor_->layout; }

  // In elements. Empty unless the layout is linear or channels_last.
  Span<int64_t> strides() const {
    return {tensor_->strides, tensor_->strides != nullptr ? static_cast<size_t>(rank()) : 0};
  }

  // The product of the dims in [first, last).
  int64_t size(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) {
      product *= tensor_->dims[axis];
    }
    return product;
  }

  int64_t size() const { return size(0, rank()); }

  // Without the padding that a blocked layout may add.
  size_t bytes() const { return bytes_for(dtype(), static_cast<size_t>(size())); }

  // Null unless the node is quantised, and this tensor with it.
  const mi_quantization* quantization() const { return tensor_->quantization; }

  const void* raw() const { return tensor_->data; }

  template <class T>
  const T* data() const {
    require(dtype() == kDataTypeOf<T>, "a tensor of ", dtype(), " was read as ", kDataTypeOf<T>);
    return static_cast<const T*>(raw());
  }

  // See view.h. Fails unless the tensor has this type and rank.
  template <class T, int kRank>
  TensorRef<const T, kRank> view() const {
    return view_of<kRank>(data<T>());
  }

  // A converted copy of the elements, for a small tensor in host memory. Fails for a float that
  // an integer T cannot hold.
  template <class T>
  std::vector<T> to_vector() const {
    require(raw() != nullptr || size() == 0, "a tensor was read before it had data");
    require(dtype() != DataType::kString, "a tensor of strings was read as numbers");

    std::vector<T> result(static_cast<size_t>(size()));
    for (size_t i = 0; i < result.size() && is_small(dtype()); ++i) {
      result[i] = converted<T>(read_small(dtype(), raw(), i));
    }
    AllTypes::visit(dtype(), [&](auto tag) {
      const auto* elements = static_cast<const typename decltype(tag)::Type*>(raw());
      for (size_t i = 0; i < result.size(); ++i) {
        result[i] = converted<T>(+elements[i]);
      }
    });
    return result;
  }

  template <class T>
  T scalar() const {
    require(size() == 1, "expected one element, but the tensor has ", size());
    return to_vector<T>()[0];
  }

 protected:
  template <int kRank, class T>
  TensorRef<T, kRank> view_of(T* first) const {
    require(rank() == kRank, "a tensor of rank ", rank(), " was viewed with ", kRank, " axes");
    if (tensor_->strides != nullptr) {
      return {first, tensor_->dims, tensor_->strides};
    }

    require(layout() == kLinear, "a tensor in the layout ", layout(),
            " has no strides to view it by");
    int64_t row_major[kRank];
    for (int axis = 0; axis < kRank; ++axis) {
      row_major[axis] = size(axis + 1, kRank);
    }
    return {first, tensor_->dims, row_major};
  }

  const mi_tensor* tensor_;

 private:
  template <class T, class From>
  static T converted(From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<T> &&
                  !std::is_same_v<T, bool>) {
      // Unlike the largest T, the number after it is exact as a float.
      constexpr T kHalf = std::numeric_limits<T>::max() / 2 + 1;
      const From whole = std::trunc(value);
      require(whole >= std::numeric_limits<T>::lowest() && whole < From{2} * kHalf, "the number ",
              value, " stands where an integer must");
    }
    return static_cast<T>(value);
  }
};

// A tensor whose elements may be written.
class OutputTensor : public Tensor {
 public:
  using Tensor::Tensor;

  void* raw() const { return tensor_->data; }

  template <class T>
  T* data() const {
    return const_cast<T*>(Tensor::data<T>());
  }

  template <class T, int kRank>
  TensorRef<T, kRank> view() const {
    return view_of<kRank>(data<T>());
  }
};

}  // namespace mini_infer::sdk
