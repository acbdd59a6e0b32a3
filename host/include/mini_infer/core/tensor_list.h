#pragma once

#include <iterator>
#include <optional>

#include "mini_infer/core/tensor.h"

namespace mini_infer {

// The items of a sequence. Copying a list costs nothing, and indexing, cutting and joining take
// logarithmic time, so a loop can hand a long sequence from turn to turn. Changing a list changes
// none of its copies, which other threads may therefore use meanwhile.
class MINI_INFER_API TensorList {
 public:
  struct Iterator {
    using iterator_category = std::forward_iterator_tag;
    using value_type = Tensor;
    using difference_type = std::ptrdiff_t;
    using pointer = const Tensor*;
    using reference = const Tensor&;

    const Tensor& operator*() const { return (*list)[index]; }
    const Tensor* operator->() const { return &**this; }
    Iterator operator++(int) { return {list, index++}; }
    Iterator& operator++() { return *this = {list, index + 1}; }
    bool operator==(const Iterator&) const = default;

    const TensorList* list = nullptr;
    size_t index = 0;
  };

  TensorList() = default;
  TensorList(const std::vector<Tensor>& tensors);
  TensorList(std::initializer_list<Tensor> tensors) : TensorList(std::vector(tensors)) {}
  operator std::vector<Tensor>() const { return {begin(), end()}; }

  size_t size() const;
  bool empty() const { return root_ == nullptr; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

  // These throw an Error for an index that is outside the list.
  const Tensor& operator[](size_t index) const;
  const Tensor& at(size_t index) const { return (*this)[index]; }
  const Tensor& front() const { return at(0); }
  const Tensor& back() const { return at(size() - 1); }
  TensorList slice(size_t first, size_t last) const;

  void push_back(Tensor tensor);
  void append(const TensorList& other);
  void clear() { root_.reset(); }

  // None if the list is empty, or if the ranks differ.
  std::optional<size_t> common_rank() const;

  // The memory that the list would take if it shared nothing.
  size_t bytes() const;

 private:
  struct Tree;

  std::shared_ptr<const Tree> root_;
};

}  // namespace mini_infer
