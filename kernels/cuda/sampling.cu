// A block takes a row, and each warp a stretch of the vocabulary. The two cuts each become a least
// weight, which is found by bisection among the few tokens that could be kept.
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/device/warp.cuh"
#include "kernels/cuda/sampling.h"

namespace mini_infer::cuda {
namespace {

constexpr int kThreads = 1024;
constexpr int kWarps = kThreads / kWarpSize;

struct Candidate {
  float weight;
  int token;
};

__host__ __device__ int stretch_length(int64_t vocabulary) {
  return (vocabulary + kThreads - 1) / kThreads * kWarpSize;
}

__device__ int lane() {
  return threadIdx.x % kWarpSize;
}

__device__ int warp() {
  return threadIdx.x / kWarpSize;
}

// The sum over this lane and those before it.
__device__ double running_sum(double value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const double earlier = __shfl_up_sync(kWholeWarp, value, distance);
    value += lane() >= distance ? earlier : 0;
  }
  return value;
}

struct BlockSum {
  double before_warp;
  double total;

  __device__ explicit BlockSum(double value) {
    __shared__ double of_warps[kWarps];
    value = running_sum(value);
    __syncthreads();
    if (lane() == kWarpSize - 1) {
      of_warps[warp()] = value;
    }
    __syncthreads();

    const double running = running_sum(of_warps[lane()]);
    const double earlier = __shfl_sync(kWholeWarp, running, max(warp() - 1, 0));
    before_warp = warp() > 0 ? earlier : 0;
    total = __shfl_sync(kWholeWarp, running, kWarpSize - 1);
  }
};

__device__ int block_minimum(int value) {
  __shared__ int of_warps[kWarps];
  value = __reduce_min_sync(kWholeWarp, value);
  __syncthreads();
  if (lane() == 0) {
    of_warps[warp()] = value;
  }
  __syncthreads();
  return __reduce_min_sync(kWholeWarp, of_warps[lane()]);
}

// The largest weight from `least` to 1 that is enough, where all smaller ones are enough too.
// Such floats are ordered as their bits are.
template <typename IsEnough>
__device__ float largest_weight_that(float least, IsEnough is_enough) {
  int low = __float_as_int(least);
  int high = __float_as_int(1);
  while (low < high) {
    const int middle = (low + high + 1) / 2;
    if (is_enough(__int_as_float(middle))) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return __int_as_float(low);
}

// A row's logits after the penalty and the bans.
template <typename T>
class Scores {
 public:
  // `marks` has two words for every 32 tokens.
  __device__ Scores(const TokenChoice& choice, float penalty, uint2* marks)
      : vocabulary_(choice.vocabulary),
        logits_(static_cast<const T*>(choice.logits) + int64_t{blockIdx.x} * vocabulary_),
        penalty_(penalty),
        marks_(marks) {
    for (int word = threadIdx.x; word < stretch_length(vocabulary_); word += kThreads) {
      marks[word] = {};
    }
    __syncthreads();
    mark(choice.penalised, &uint2::x);
    mark(choice.banned, &uint2::y);
    __syncthreads();
  }

  // Calls visit(token, score) for the warp's stretch, with all lanes and in order. The score of a
  // token that does not exist is -inf.
  template <typename Visit>
  __device__ void for_each(Visit visit) const {
    constexpr int kInFlight = 16;
    const int length = stretch_length(vocabulary_);
    const int end = min((warp() + 1) * length, vocabulary_);

    for (int first = warp() * length; first < end; first += kInFlight * kWarpSize) {
      T logits[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        logits[i] = logits_[min(first + i * kWarpSize + lane(), end - 1)];
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int token = first + i * kWarpSize + lane();
        visit(token, token < end ? adjusted(token, logits[i]) : -INFINITY);
      }
    }
  }

 private:
  __device__ void mark(const TokenChoice::Lists& lists, unsigned uint2::* bits) {
    for (int64_t index = threadIdx.x; index < lists.length; index += kThreads) {
      const int token = lists.tokens[blockIdx.x * lists.length + index];
      if (token >= 0 && token < vocabulary_) {
        atomicOr(&(marks_[token / kWarpSize].*bits), 1U << token % kWarpSize);
      }
    }
  }

  __device__ float adjusted(unsigned token, float logit) const {
    const uint2 marks = marks_[token / kWarpSize];
    if (((marks.x | marks.y) >> lane() & 1) == 0) {
      return logit;
    }
    return (marks.y >> lane() & 1) != 0 ? -INFINITY
           : logit < 0                  ? logit * penalty_
                                        : logit / penalty_;
  }

  int vocabulary_;
  const T* logits_;
  float penalty_;
  uint2* marks_;
};

// A warp's tokens that may yet be chosen, in their order.
class Candidates {
 public:
  __device__ explicit Candidates(Candidate* memory) : list_(memory) {}

  // All lanes call it together.
  __device__ void add_if(bool is_wanted, const Candidate& candidate) {
    const unsigned wanted = __ballot_sync(kWholeWarp, is_wanted);
    if (is_wanted) {
      list_[count_ + __popc(wanted & ((1U << lane()) - 1))] = candidate;
    }
    count_ += __popc(wanted);
  }

  // Of the whole block's candidates from a weight on: their number, or the sum of their weights.
  __device__ BlockSum measure(float least, bool counts) const {
    double sum = 0;
#pragma unroll 4
    for (int index = lane(); index < count_; index += kWarpSize) {
      const float weight = list_[index].weight;
      sum += weight < least ? 0 : counts ? 1 : weight;
    }
    return BlockSum(sum);
  }

  // The first token at which the running sum passes that share of the whole, or else the last.
  __device__ int draw(float least, double share) const {
    const BlockSum sum = measure(least, false);
    double rest = share * sum.total - sum.before_warp;
    int found = INT32_MAX;
    int last = 0;

    for (int first = 0; first < count_ && found == INT32_MAX; first += kWarpSize) {
      const Candidate own = first + lane() < count_ ? list_[first + lane()] : Candidate{};
      const bool is_kept = own.weight > 0 && own.weight >= least;
      const double running = running_sum(is_kept ? own.weight : 0);
      found = __reduce_min_sync(kWholeWarp, is_kept && running > rest ? own.token : INT32_MAX);
      last = is_kept ? own.token : last;
      rest -= __shfl_sync(kWholeWarp, running, kWarpSize - 1);
    }

    found = block_minimum(found);
    return found != INT32_MAX ? found : -block_minimum(-last);
  }

 private:
  Candidate* list_;
  int count_ = 0;
};

// `own_highest` is the highest score that this thread has seen, and `highest` that of all.
template <typename T>
__device__ int sample(const Scores<T>& scores, const TokenChoice::Settings& settings,
                      int vocabulary, float own_highest, float highest, Candidate* memory) {
  const float factor = fmin(fmax(1 / settings.temperature, double{FLT_MIN}), 1.0 / FLT_MIN);
  const auto weight_of = [&](float score) { return __expf((score - highest) * factor); };
  const int top_k = settings.top_k >= 1 && settings.top_k < vocabulary ? settings.top_k : 0;
  const double top_p = fmax(settings.top_p, 0.0);

  // At least top_k tokens are as likely as the likeliest of top_k threads. Without that cut, all
  // the weights below the floor together are less than what top_p cuts.
  float floor = 0;
  if (top_k > 0) {
    const float own = weight_of(own_highest);
    floor = largest_weight_that(
        0, [&](float least) { return __syncthreads_count(own >= least) >= top_k; });
  } else if (top_p < 1) {
    floor = (1 - top_p) / (vocabulary + 1);
  }

  Candidates candidates(memory + warp() * stretch_length(vocabulary));
  double own_sum = 0;
  scores.for_each([&](int token, float score) {
    const float weight = weight_of(score);
    own_sum += weight;
    candidates.add_if(weight > 0 && weight >= floor, {weight, token});
  });
  __syncwarp();

  float least = floor;
  if (top_k > 0) {
    least = largest_weight_that(
        least, [&](float from) { return candidates.measure(from, true).total >= top_k; });
  }
  if (top_p < 1) {
    const double sum = (top_k > 0 ? candidates.measure(least, false) : BlockSum(own_sum)).total;
    least = largest_weight_that(
        least, [&](float from) { return candidates.measure(from, false).total >= top_p * sum; });
  }
  return candidates.draw(least, settings.draw);
}

template <typename T>
__global__ void __launch_bounds__(kThreads) choose_kernel(TokenChoice choice, Candidate* memory) {
  extern __shared__ uint2 marks[];
  __shared__ float scratch[kWarpSize];
  wait_for_previous_kernel();

  const TokenChoice::Settings settings = choice.settings[blockIdx.x];
  const Scores<T> scores(choice, settings.penalty, marks);

  // A NaN counts as +inf.
  float own_highest = -INFINITY;
  int own_best = 0;
  scores.for_each([&](int token, float score) {
    if (!(score <= own_highest)) {
      own_highest = fminf(score, INFINITY);
      own_best = token;
    }
  });
  const float highest = block_reduce<Max>(own_highest, scratch);

  int token = -1;
  if (isfinite(highest) && settings.temperature > 0) {
    const int64_t first = int64_t{blockIdx.x} * kWarps * stretch_length(choice.vocabulary);
    token = sample(scores, settings, choice.vocabulary, own_highest, highest, memory + first);
  } else if (isfinite(highest)) {
    token = block_minimum(own_highest == highest ? own_best : INT32_MAX);
  }
  if (threadIdx.x == 0) {
    choice.tokens[blockIdx.x] = token;
  }
}

}  // namespace

size_t token_choice_workspace_bytes(int64_t rows, int64_t vocabulary) {
  return rows * kWarps * stretch_length(vocabulary) * sizeof(Candidate);
}

void choose_tokens(const TokenChoice& choice, void* workspace, cudaStream_t stream) {
  if (choice.vocabulary > TokenChoice::kLargestVocabulary) {
    throw Error("the CUDA kernel chooses among at most " +
                std::to_string(TokenChoice::kLargestVocabulary) + " tokens");
  }
  const Grid grid{dim3(to_index(choice.rows)), dim3(kThreads),
                  stretch_length(choice.vocabulary) * sizeof(uint2)};
  dispatch_float(choice.type, [&]<typename T>(T) {
    launch(choose_kernel<T>, grid, stream, choice, static_cast<Candidate*>(workspace));
  });
}

}  // namespace mini_infer::cuda
