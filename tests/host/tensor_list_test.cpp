#include "mini_infer/core/tensor_list.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace mini_infer {
namespace {

std::vector<void*> addresses(const std::vector<Tensor>& tensors) {
  std::vector<void*> all(tensors.size());
  std::ranges::transform(tensors, all.begin(), &Tensor::data);
  return all;
}

TEST(TensorList, CutsAndJoinsAsAVectorDoesAndLeavesItsCopiesAlone) {
  std::mt19937 random(1);
  std::vector<std::pair<TensorList, std::vector<Tensor>>> versions(1);

  for (int round = 0; round < 1000; ++round) {
    auto [list, plain] = versions[random() % versions.size()];
    const auto& [other, other_plain] = versions[random() % versions.size()];
    const size_t last = random() % (other.size() + 1);
    const size_t first = plain.size() > 200 ? last : random() % (last + 1);

    list.append(other.slice(first, last));
    plain.insert(plain.end(), other_plain.begin() + first, other_plain.begin() + last);
    plain.push_back(Tensor::create(DataType::kFloat32, Shape(random() % 50 == 0 ? 2 : 1)).value());
    list.push_back(plain.back());
    versions.emplace_back(list, plain);
  }

  for (const auto& [list, plain] : versions) {
    ASSERT_EQ(addresses(list), addresses(plain));
    const auto has_first_rank = [&first = plain](const Tensor& tensor) {
      return tensor.shape().size() == first[0].shape().size();
    };
    EXPECT_EQ(list.common_rank().has_value(),
              !plain.empty() && std::ranges::all_of(plain, has_first_rank));
  }
}

TEST(TensorList, RefusesWhatIsOutsideIt) {
  const TensorList list = {Tensor::create(DataType::kFloat32, {1}).value()};
  EXPECT_THROW(list.at(1), Error);
  EXPECT_THROW(list.slice(0, 2), Error);
  EXPECT_THROW(TensorList().back(), Error);
}

}  // namespace
}  // namespace mini_infer
