// Strings that a plugin keeps, such as its labels, in the form that a tensor's elements point to.
#pragma once

#include <string>
#include <vector>

#include "mini_infer/sdk/types.h"

namespace mini_infer::sdk {

// Its elements last as long as it does. To share it among clones, hold it in a std::shared_ptr.
class OwnedStrings {
 public:
  explicit OwnedStrings(std::vector<std::string> texts = {})
      : texts_(std::move(texts)), records_(texts_.size()) {
    for (size_t index = 0; index < texts_.size(); ++index) {
      records_[index] = {texts_[index].data(), texts_[index].size()};
    }
  }

  OwnedStrings(const OwnedStrings&) = delete;
  OwnedStrings& operator=(const OwnedStrings&) = delete;
  OwnedStrings(OwnedStrings&&) = default;
  OwnedStrings& operator=(OwnedStrings&&) = default;
  ~OwnedStrings() = default;

  size_t size() const { return texts_.size(); }
  String operator[](size_t index) const { return String(&records_[index]); }

 private:
  std::vector<std::string> texts_;
  std::vector<mi_string> records_;
};

}  // namespace mini_infer::sdk
