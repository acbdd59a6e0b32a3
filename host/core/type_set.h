// A set of opt-in types: those that a node has, or those that a pack has asked for.
#pragma once

#include <bit>

#include "mini_infer/core/tensor.h"

namespace mini_infer {

class TypeSet {
 public:
  // Does nothing for a type that everybody knows.
  void add(DataType dtype) {
    if (sdk::is_opt_in(dtype)) {
      codes_ |= uint64_t{1} << static_cast<int>(dtype);
    }
  }

  bool allows(TypeSet others) const { return (others.codes_ & ~codes_) == 0; }

  bool allows(DataType dtype) const {
    TypeSet one;
    one.add(dtype);
    return allows(one);
  }

  // For messages. There must be one.
  DataType first_refused(TypeSet others) const {
    return static_cast<DataType>(std::countr_zero(others.codes_ & ~codes_));
  }

 private:
  uint64_t codes_ = 0;
};

}  // namespace mini_infer
