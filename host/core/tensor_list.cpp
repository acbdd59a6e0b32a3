#include "mini_infer/core/tensor_list.h"

#include "host/core/alignment.h"
#include "host/core/error.h"

namespace mini_infer {

// An AVL tree with the tensors in its leaves. No node ever changes, so lists share their subtrees.
struct TensorList::Tree {
  using Link = std::shared_ptr<const Tree>;

  Link left;
  Link right;
  std::unique_ptr<const Tensor> tensor;

  int height = 0;
  size_t count = 1;
  size_t bytes = 0;
  std::optional<size_t> common_rank;

  static Link leaf(Tensor tensor) {
    const auto tree = std::make_shared<Tree>();
    tree->bytes = 2 * sizeof(Tree) + sizeof(Tensor) + round_up_to_alignment(tensor.bytes());
    tree->common_rank = tensor.shape().size();
    tree->tensor = std::make_unique<Tensor>(std::move(tensor));
    return tree;
  }

  static Link pair(const Link& a, const Link& b) {
    return std::make_shared<Tree>(Tree{
        a, b, nullptr, std::max(a->height, b->height) + 1, a->count + b->count, a->bytes + b->bytes,
        a->common_rank == b->common_rank ? a->common_rank : std::nullopt});
  }

  // For heights that differ by at most 2.
  static Link balanced_pair(const Link& a, const Link& b) {
    if (a->height > b->height + 1) {
      const Link& inner = a->right;
      return a->left->height >= inner->height
                 ? pair(a->left, pair(inner, b))
                 : pair(pair(a->left, inner->left), pair(inner->right, b));
    }
    if (b->height > a->height + 1) {
      const Link& inner = b->left;
      return b->right->height >= inner->height
                 ? pair(pair(a, inner), b->right)
                 : pair(pair(a, inner->left), pair(inner->right, b->right));
    }
    return pair(a, b);
  }

  static Link join(const Link& a, const Link& b) {
    if (a == nullptr || b == nullptr) {
      return a != nullptr ? a : b;
    }
    if (a->height > b->height + 1) {
      return balanced_pair(a->left, join(a->right, b));
    }
    if (b->height > a->height + 1) {
      return balanced_pair(join(a, b->left), b->right);
    }
    return pair(a, b);
  }

  static Link slice(const Link& tree, size_t first, size_t last) {
    if (first >= last) {
      return nullptr;
    }
    if (last - first == tree->count) {
      return tree;
    }
    const size_t middle = tree->left->count;
    return join(
        slice(tree->left, first, std::min(last, middle)),
        slice(tree->right, std::max(first, middle) - middle, std::max(last, middle) - middle));
  }
};

TensorList::TensorList(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    push_back(tensor);
  }
}

size_t TensorList::size() const {
  return empty() ? 0 : root_->count;
}

const Tensor& TensorList::operator[](size_t index) const {
  if (index >= size()) {
    refuse("a list of {} tensors has no item {}", size(), index);
  }

  const Tree* tree = root_.get();
  while (tree->tensor == nullptr) {
    if (index < tree->left->count) {
      tree = tree->left.get();
    } else {
      index -= tree->left->count;
      tree = tree->right.get();
    }
  }
  return *tree->tensor;
}

TensorList TensorList::slice(size_t first, size_t last) const {
  if (first > last || last > size()) {
    refuse("a list of {} tensors has no items from {} to {}", size(), first, last);
  }
  TensorList part;
  part.root_ = Tree::slice(root_, first, last);
  return part;
}

void TensorList::push_back(Tensor tensor) {
  root_ = Tree::join(root_, Tree::leaf(std::move(tensor)));
}

void TensorList::append(const TensorList& other) {
  root_ = Tree::join(root_, other.root_);
}

std::optional<size_t> TensorList::common_rank() const {
  return empty() ? std::nullopt : root_->common_rank;
}

size_t TensorList::bytes() const {
  return empty() ? 0 : root_->bytes;
}

}  // namespace mini_infer
