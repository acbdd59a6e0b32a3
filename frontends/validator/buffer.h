// Memory between two guards, on the host or the device, which starts out as one repeated byte.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer::validator {

class Buffer {
 public:
  // The bytes that no longer hold the filling, counted from the start of the data.
  struct Extent {
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
  };

  // The data starts `shift` bytes after a well-aligned address. With a stream, it is on the device.
  Buffer(const Planning& planning, Stream* stream, size_t bytes, uint8_t filling, size_t shift = 0);

  char* data() const { return static_cast<char*>(storage_.data()) + start_; }
  size_t bytes() const { return bytes_; }

  // Each of these waits for the stream.
  void refill() const;
  void write(const void* source, size_t bytes, size_t offset = 0) const;
  Storage read() const;
  Extent written() const;
  bool holds(const Storage& expected) const;

  // Makes AddressSanitizer, which the process must have, report even a read of a guard on the host.
  void forbid_guards(bool forbid) const;

 private:
  Storage read_all() const;

  Stream* stream_;
  size_t bytes_;
  size_t start_;
  uint8_t filling_;
  Storage storage_;
};

}  // namespace mini_infer::validator
