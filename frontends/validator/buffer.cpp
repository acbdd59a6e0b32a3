#include "frontends/validator/buffer.h"

#include <dlfcn.h>

#include <bit>
#include <cstring>

namespace mini_infer::validator {
namespace {

// Wide enough that a plugin which takes the elements for a larger type still ends in the guard.
size_t guard_size(size_t bytes) {
  return std::bit_ceil(std::clamp<size_t>(3 * bytes, 4096, size_t{1} << 22));
}

}  // namespace

Buffer::Buffer(const Planning& planning, Stream* stream, size_t bytes, uint8_t filling,
               size_t shift)
    : stream_(stream),
      bytes_(bytes),
      start_(guard_size(bytes) + shift),
      filling_(filling),
      storage_(planning.allocate(start_ + bytes + guard_size(bytes), stream != nullptr)) {
  refill();
}

void Buffer::refill() const {
  if (stream_ == nullptr) {
    std::memset(storage_.data(), filling_, storage_.bytes());
    return;
  }
  stream_->fill(storage_.data(), filling_, storage_.bytes());
  stream_->synchronize();
}

void Buffer::write(const void* source, size_t bytes, size_t offset) const {
  if (stream_ == nullptr) {
    std::copy_n(static_cast<const char*>(source), bytes, data() + offset);
    return;
  }
  stream_->copy(data() + offset, source, bytes, CopyDirection::kHostToDevice);
  stream_->synchronize();
}

Storage Buffer::read_all() const {
  Storage copy = Storage::allocate(storage_.bytes()).value();
  if (stream_ == nullptr) {
    std::memcpy(copy.data(), storage_.data(), copy.bytes());
  } else {
    stream_->copy(copy.data(), storage_.data(), copy.bytes(), CopyDirection::kDeviceToHost);
    stream_->synchronize();
  }
  return copy;
}

Storage Buffer::read() const {
  const Storage all = stream_ != nullptr ? read_all() : storage_;
  Storage aligned = Storage::allocate(bytes_).value();
  std::copy_n(static_cast<const char*>(all.data()) + start_, bytes_,
              static_cast<char*>(aligned.data()));
  return aligned;
}

bool Buffer::holds(const Storage& expected) const {
  if (expected.bytes() != bytes_ || bytes_ == 0) {
    return expected.bytes() == bytes_;
  }
  return std::memcmp(stream_ != nullptr ? read().data() : data(), expected.data(), bytes_) == 0;
}

void Buffer::forbid_guards(bool forbid) const {
  if (stream_ != nullptr) {
    return;
  }
  const char* name = forbid ? "__asan_poison_memory_region" : "__asan_unpoison_memory_region";
  const auto mark = reinterpret_cast<void (*)(const void*, size_t)>(dlsym(RTLD_DEFAULT, name));
  mark(storage_.data(), start_);
  mark(data() + bytes_, storage_.bytes() - start_ - bytes_);
}

Buffer::Extent Buffer::written() const {
  const Storage all = read_all();
  const std::string_view bytes(static_cast<const char*>(all.data()), all.bytes());

  const size_t first = bytes.find_first_not_of(static_cast<char>(filling_));
  if (first == std::string_view::npos) {
    return {};
  }
  const size_t last = bytes.find_last_not_of(static_cast<char>(filling_));
  return {static_cast<ptrdiff_t>(first - start_), static_cast<ptrdiff_t>(last + 1 - start_)};
}

}  // namespace mini_infer::validator
