#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "host/runtime/aliasing.h"
#include "host/runtime/arena_plan.h"

namespace mini_infer {
namespace {

size_t lay_out(std::vector<Block>& blocks) {
  std::vector<Block*> pointers(blocks.size());
  std::iota(pointers.begin(), pointers.end(), blocks.data());
  return plan_arena(pointers);
}

TEST(ArenaPlan, BlocksThatLiveTogetherNeverOverlap) {
  std::mt19937 random(2);

  for (int trial = 0; trial < 100; ++trial) {
    std::vector<Block> blocks(1 + random() % 60);
    for (Block& block : blocks) {
      block.bytes = random() % 5 == 0 ? 0 : random() % 5000;
      block.first_step = static_cast<int>(random() % 30);
      block.last_step = block.first_step + static_cast<int>(random() % 6);
    }

    const size_t arena = lay_out(blocks);
    for (const Block& a : blocks) {
      ASSERT_LE(a.offset + a.bytes, arena);
      ASSERT_EQ(a.offset % Allocator::kAlignment, 0);

      for (const Block& b : blocks) {
        const bool together = a.first_step <= b.last_step && b.first_step <= a.last_step;
        const bool overlap =
            std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
        ASSERT_TRUE(&a == &b || !together || !overlap);
      }
    }
  }
}

TEST(ArenaPlan, AChainNeedsTwoBlocks) {
  std::vector<Block> blocks(100);
  for (int step = 0; step < std::ssize(blocks); ++step) {
    blocks[step] = {1024, step, step + 1};
  }
  EXPECT_EQ(lay_out(blocks), 2048);
}

constexpr int kSteps = 10;

Aliasing::Member activation(int first_step, int last_step, size_t bytes = 64) {
  return {.bytes = bytes, .alignment = 4, .first_step = first_step, .last_step = last_step};
}

Aliasing::Member given(int last_step) {
  return {.bytes = 64, .alignment = 4, .is_external = true, .last_step = last_step};
}

bool offer(Aliasing& aliasing, int step, const std::vector<int>& inputs, int output,
           const std::vector<AliasOffer>& offers) {
  return aliasing.consider(step, inputs, {&output, 1}, offers);
}

constexpr AliasOffer kView{MI_ALIAS_VIEW, 0, 0, 0};
constexpr AliasOffer kInPlace{MI_ALIAS_IN_PLACE, 0, 0, 0};

TEST(Aliases, OnlyADeadActivationIsOverwritten) {
  Aliasing aliasing({given(0), activation(0, 1), activation(1, 3), activation(2, 3)}, kSteps);
  offer(aliasing, 0, {0}, 1, {kInPlace});
  offer(aliasing, 1, {1}, 2, {kInPlace});
  offer(aliasing, 2, {2}, 3, {kInPlace});

  EXPECT_EQ(aliasing.place(1).root, 1);
  EXPECT_EQ(aliasing.place(2).root, 1);
  EXPECT_EQ(aliasing.place(3).root, 3);
}

TEST(Aliases, ALiveViewProtectsItsSource) {
  Aliasing aliasing({activation(0, 2), activation(1, 5), activation(2, 3)}, kSteps);
  EXPECT_TRUE(offer(aliasing, 1, {0}, 1, {kView}));
  offer(aliasing, 2, {0}, 2, {kInPlace});
  EXPECT_EQ(aliasing.place(2).root, 2);
}

TEST(Aliases, AnInputThatIsReadTwiceNeedsBothOffers) {
  Aliasing aliasing({activation(0, 1), activation(1, 2), activation(2, 3)}, kSteps);
  offer(aliasing, 1, {0, 0}, 1, {kInPlace});
  offer(aliasing, 2, {1, 1}, 2, {kInPlace, {MI_ALIAS_IN_PLACE, 1, 0, 0}});

  EXPECT_EQ(aliasing.place(1).root, 1);
  EXPECT_EQ(aliasing.place(2).root, 1);
}

TEST(Aliases, AnOutputIsNeverAViewOfAnInput) {
  Aliasing aliasing({given(0), activation(0, 1), activation(1, kSteps)}, kSteps);
  EXPECT_TRUE(offer(aliasing, 0, {0}, 1, {kView}));
  EXPECT_FALSE(offer(aliasing, 1, {1}, 2, {kView}));
}

TEST(Aliases, APartLiesInItsWholeOnce) {
  Aliasing aliasing({activation(0, 2), activation(1, 2), given(2), activation(2, 3, 256)}, kSteps);
  offer(aliasing, 2, {0, 1, 0, 2}, 3,
        {{MI_ALIAS_PART, 0, 0, 0},
         {MI_ALIAS_PART, 1, 0, 64},
         {MI_ALIAS_PART, 2, 0, 128},
         {MI_ALIAS_PART, 3, 0, 192}});

  EXPECT_EQ(aliasing.place(0).root, 3);
  EXPECT_EQ(aliasing.place(0).offset, 0);
  EXPECT_EQ(aliasing.place(1).offset, 64);
  EXPECT_EQ(aliasing.place(2).root, 2);
  EXPECT_EQ(aliasing.member(3).first_step, 0);
}

}  // namespace
}  // namespace mini_infer
