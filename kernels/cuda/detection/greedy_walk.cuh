// Walks down each sorted list of candidates, and drops those that a kept one overlaps.
//
// One block walks a list, since each decision depends on the earlier ones. With few lists that
// would leave the GPU idle, so there the whole GPU first compares the best candidates in pairs.
#pragma once

#include "kernels/cuda/detection/boxes.cuh"
#include "kernels/cuda/device/ranking.cuh"

namespace mini_infer::cuda {

// A score, and then its place among the image's [anchors, classes].
using Key = uint64_t;

// Only boxes of one group are rivals.
struct Contender {
  Corners box;
  int group;
};

struct Candidates {
  Suppression work;
  int lists_of_image;

  __device__ int anchor_of(Key key) const { return index_of(key) / static_cast<int>(work.classes); }
  __device__ int label_of(Key key) const { return index_of(key) % static_cast<int>(work.classes); }

  __device__ Key operator()(int list, int index) const {
    const int classes = work.classes;
    const int place = lists_of_image > 1 ? index * classes + list % classes : index;
    const float score = work.has_classes_first
                            ? work.scores[list * work.anchors + index]
                            : work.scores[list / lists_of_image * work.anchors * classes + place];
    const bool takes_part =
        score >= work.rules.least_score && place % classes != work.rules.background;
    return takes_part ? make_key(ordered_bits(score), place) : 0;
  }

  __device__ Contender contender(int list, Key key) const {
    const Corners box = decoded_box(work, list / lists_of_image, anchor_of(key), label_of(key));
    return {work.rules.orders_corners ? in_order(box) : box,
            work.rules.mixes_classes ? 0 : label_of(key)};
  }

  __device__ bool loses(const Contender& own, const Contender& better) const {
    return own.group == better.group &&
           overlap(work.rules, own.box, better.box) >= work.rules.least_overlap;
  }

  // Of the 32 from `better` on, those that `among` names and that `own` loses to.
  __device__ unsigned rivals(const Contender& own, const Contender* better, unsigned among) const {
    unsigned found = 0;
    for (; among != 0; among &= among - 1) {
      const int index = __ffs(among) - 1;
      found |= unsigned{loses(own, better[index])} << index;
    }
    return found;
  }
};

namespace walk {

constexpr int kWindow = 1024;
constexpr int kPairTile = 128;
constexpr int kMostPaired = 16 * kWindow;

// For each of a list's first `count` candidates, a bit for each better one that it loses to.
struct Pairs {
  int count;
  unsigned* bits;  // [list][word][candidate]

  __host__ __device__ int words() const { return (count + kWarpSize - 1) / kWarpSize; }

  __device__ unsigned& at(int list, int word, int candidate) const {
    return bits[(list * words() + word) * count + candidate];
  }
};

struct Kept {
  int room;
  Contender* contenders;  // [list][room]
};

__device__ inline unsigned first_bits(int count) {
  return count < kWarpSize ? (1U << count) - 1 : kWholeWarp;
}

static __global__ void pair_kernel(const __grid_constant__ Candidates candidates, Runs<Key> lists,
                                   Pairs pairs) {
  __shared__ Contender better[kPairTile];
  wait_for_previous_kernel();

  const int list = blockIdx.z;
  const int length = min(lists.counts[list], pairs.count);
  if (blockIdx.y > blockIdx.x || blockIdx.x * kPairTile >= length) {
    return;
  }
  const auto contender_at = [&](int index) {
    return candidates.contender(list, lists[list][min(index, length - 1)]);
  };
  const int index = blockIdx.x * kPairTile + threadIdx.x;
  const int first = blockIdx.y * kPairTile;
  const Contender own = contender_at(index);
  better[threadIdx.x] = contender_at(first + threadIdx.x);
  __syncthreads();

  for (int at = 0; at < kPairTile && first + at <= index && index < length; at += kWarpSize) {
    pairs.at(list, (first + at) / kWarpSize, index) =
        candidates.rivals(own, better + at, first_bits(index - first - at));
  }
}

// The lanes that stay, given for each the earlier lanes that overlap it. Every round settles at
// least one more lane, and usually all.
__device__ inline unsigned settle_warp(bool is_alive, unsigned rivals) {
  unsigned staying = __ballot_sync(kWholeWarp, is_alive);
  for (unsigned before = 0; staying != before;) {
    before = staying;
    staying = __ballot_sync(kWholeWarp, is_alive && (rivals & before) == 0);
  }
  return staying;
}

// Each thread holds a candidate of the window. The warps take turns, best first: one settles which
// of its own stay, and all later ones then test theirs against those. The kept keys replace the
// list.
static __global__ void __launch_bounds__(kWindow)
    walk_kernel(const __grid_constant__ Candidates candidates, Runs<Key> lists, Pairs pairs,
                Kept kept) {
  constexpr int kWords = kMostPaired / kWarpSize;
  __shared__ unsigned staying_in_word[kWords];
  __shared__ Contender window[kWindow];
  wait_for_previous_kernel();

  const int list = blockIdx.x;
  const int length = lists.counts[list];
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  Contender* winners = kept.contenders + int64_t{list} * kept.room;

  int count = 0;
  for (int first = 0; first < length && count < kept.room; first += blockDim.x) {
    const int index = first + threadIdx.x;
    const int first_word = first / kWarpSize;
    const bool is_paired = first < pairs.count;

    bool is_alive = index < length;
    const Key key = lists[list][is_alive ? index : first];
    const Contender own = candidates.contender(list, key);
    __syncthreads();
    window[threadIdx.x] = own;
    __syncthreads();

    unsigned rivals = 0;
    if (is_alive && is_paired) {
      rivals = pairs.at(list, first_word + warp, index);
#pragma unroll 8
      for (int word = 0; word < first_word; ++word) {
        is_alive &= (pairs.at(list, word, index) & staying_in_word[word]) == 0;
      }
    } else if (is_alive) {
      for (int winner = 0; is_alive && winner < count; ++winner) {
        is_alive = !candidates.loses(own, winners[winner]);
      }
      rivals = candidates.rivals(own, window + warp * kWarpSize, is_alive ? first_bits(lane) : 0);
    }

    const int turns = (min(length - first, blockDim.x) + kWarpSize - 1) / kWarpSize;
    for (int turn = 0; turn < turns && count < kept.room; ++turn) {
      const bool waits = is_alive && warp > turn;
      const unsigned paired = waits && is_paired ? pairs.at(list, first_word + turn, index) : 0;
      unsigned& staying = staying_in_word[(first_word + turn) % kWords];

      if (warp == turn) {
        const unsigned lanes = settle_warp(is_alive, rivals);
        const int place = count + __popc(lanes & first_bits(lane));
        if ((lanes >> lane & 1) != 0 && place < kept.room) {
          winners[place] = own;
          lists[list][place] = key;
        }
        if (lane == 0) {
          staying = lanes;
        }
      }
      __syncthreads();

      count += __popc(staying);
      if (waits) {
        is_alive = (is_paired ? paired & staying
                              : candidates.rivals(own, window + turn * kWarpSize, staying)) == 0;
      }
    }
  }

  __syncthreads();
  if (threadIdx.x == 0) {
    lists.counts[list] = min(count, kept.room);
  }
}

}  // namespace walk

class GreedyWalk {
 public:
  GreedyWalk(int lists, int longest, int64_t most_kept, Scratch& scratch) : lists_(lists) {
    kept_.room = std::clamp<int64_t>(most_kept, 0, longest);
    kept_.contenders = scratch.take<Contender>(int64_t{lists} * kept_.room);
    pairs_.count = std::min(longest, candidates_worth_pairing());
    pairs_.bits = scratch.take<unsigned>(int64_t{lists} * pairs_.words() * pairs_.count);
  }

  int most_kept() const { return kept_.room; }

  void run(const Candidates& candidates, const Runs<Key>& lists, cudaStream_t stream) const {
    using namespace walk;
    const int tiles = ceil_div(pairs_.count, kPairTile);
    launch(pair_kernel, {dim3(tiles, tiles, lists_), dim3(kPairTile)}, stream, candidates, lists,
           pairs_);

    const int warps = ceil_div(std::min(lists.room, kWindow), kWarpSize);
    launch(walk_kernel, {dim3(lists_), dim3(warps * kWarpSize)}, stream, candidates, lists, pairs_,
           kept_);
  }

 private:
  // Whole windows: as many as the walk is likely to reach, in at most 32 MiB.
  int candidates_worth_pairing() const {
    using namespace walk;
    constexpr int kMostLists = 16;
    constexpr int64_t kSeenForEachKept = 4;

    const int affordable = kMostPaired / (lists_ > 4 ? 4 : lists_ > 1 ? 2 : 1);
    const int64_t likely = ceil_div(kSeenForEachKept * kept_.room, kWindow) * kWindow;
    return lists_ <= kMostLists ? std::min<int64_t>(affordable, likely) : 0;
  }

  int lists_;
  walk::Kept kept_{};
  walk::Pairs pairs_{};
};

}  // namespace mini_infer::cuda
