#include "host/core/string_pool.h"

#include <algorithm>
#include <unordered_map>

#include "host/core/error.h"

namespace mini_infer {
namespace {

// fill(pool, elements) writes the elements. The tensor keeps the pool.
template <class Fill>
Tensor pooled(Shape shape, const Fill& fill) {
  struct Owner {
    Tensor elements;
    StringPool pool;
  };

  const auto owner = std::make_shared<Owner>();
  owner->elements = Tensor::create(DataType::kString, shape).value();
  fill(owner->pool, owner->elements.template elements<String>());

  Storage storage({owner, owner->elements.data()}, owner->elements.bytes());
  return Tensor::create(DataType::kString, std::move(shape), std::move(storage)).value();
}

}  // namespace

String StringPool::add(std::string_view text) {
  if (text.empty()) {
    return {};
  }

  const size_t bytes = sizeof(mi_string) + text.size();
  const std::scoped_lock lock(mutex_);

  // The resource's blocks grow as this charge does.
  if (const size_t needed = bytes_ + bytes; needed > charged_bytes_) {
    charge_ = budget_.charge(2 * needed);
    charged_bytes_ = 2 * needed;
  }
  bytes_ += bytes;

  void* record = memory_.allocate(bytes, alignof(mi_string));
  char* copy = static_cast<char*>(record) + sizeof(mi_string);
  std::ranges::copy(text, copy);
  return String(new (record) mi_string{copy, text.size()});
}

void StringPool::clear() {
  if (bytes_ > 0) {
    memory_.release();
    bytes_ = charged_bytes_ = 0;
    charge_.reset();
  }
}

// Elements that shared their text still do, so a copy never outgrows its original.
Tensor with_own_text(const Tensor& tensor) {
  if (tensor.dtype() != DataType::kString) {
    return tensor;
  }

  return pooled(tensor.shape(), [&](StringPool& pool, std::span<String> elements) {
    std::unordered_map<const mi_string*, String> copies;
    std::ranges::transform(tensor.elements<const String>(), elements.begin(), [&](String original) {
      const auto [copy, is_new] = copies.try_emplace(original.raw());
      if (is_new) {
        copy->second = pool.add(original.view());
      }
      return copy->second;
    });
  });
}

Result<Tensor> Tensor::of_strings(Shape shape, const std::vector<std::string_view>& texts) {
  return capture([&] {
    if (byte_size(DataType::kString, shape).value() != texts.size() * sizeof(String)) {
      refuse("{} strings do not fill the shape {}", texts.size(), to_string(shape));
    }
    return pooled(std::move(shape), [&](StringPool& pool, std::span<String> elements) {
      std::ranges::transform(texts, elements.begin(),
                             [&](std::string_view text) { return pool.add(text); });
    });
  });
}

}  // namespace mini_infer
