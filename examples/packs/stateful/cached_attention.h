// CachedAttention(q, k, v, past_k, past_v) -> (y, present_k, present_v): causal attention over a
// cache of keys and values, to which it appends k and v. Each is [batch, heads, tokens, size].
//
// It is written to be read, not to be fast. The CPU and the GPU share all of the arithmetic.
#pragma once

#include <cmath>

#include "mini_infer/sdk.h"
#include "mini_infer/sdk/state.h"

#ifdef __CUDACC__
#define ON_ANY_DEVICE __host__ __device__
#else
#define ON_ANY_DEVICE
#endif

struct CachedAttentionWork {
  enum Input { kQuery, kKey, kValue, kPastKey, kPastValue };
  enum Output { kResult, kPresentKey, kPresentValue };
  static constexpr int kTokenAxis = 2;

  static void offer_to_grow_caches(const mini_infer::sdk::Setup& setup) {
    offer_growth(setup, kPastKey, kPresentKey, kTokenAxis);
    offer_growth(setup, kPastValue, kPresentValue, kTokenAxis);
  }

  // The host may take the offer for one cache and not for the other.
  struct Cache {
    Cache(const mini_infer::sdk::Call& call, Input added_port, Input past_port, Output present_port)
        : added(call.input(added_port).data<float>()),
          past(call.input(past_port).data<float>()),
          present(call.output(present_port).data<float>()),
          live_length(mini_infer::sdk::live_length(call, past_port)),
          past_room(call.input(past_port).dim(kTokenAxis)),
          present_room(call.output(present_port).dim(kTokenAxis)) {}

    // The kernel reads this, so a recording of it is right at any length.
    ON_ANY_DEVICE int64_t past_length() const {
      return live_length != nullptr ? *live_length : past_room;
    }

    const float* added;
    const float* past;
    float* present;
    const int64_t* live_length;
    int64_t past_room;
    int64_t present_room;
  };

  explicit CachedAttentionWork(const mini_infer::sdk::Call& call)
      : heads(call.input(kQuery).size(0, kTokenAxis)),
        tokens(call.input(kQuery).dim(kTokenAxis)),
        size(call.input(kQuery).dim(-1)),
        queries(call.input(kQuery).data<float>()),
        results(call.output(kResult).data<float>()),
        keys(call, kKey, kPastKey, kPresentKey),
        values(call, kValue, kPastValue, kPresentValue) {}

  // First this, for each of heads * size columns.
  ON_ANY_DEVICE void append(int64_t column) const {
    append_to(keys, column / size, column % size);
    append_to(values, column / size, column % size);
  }

  // Then this, for each of heads * tokens rows. The softmax is kept in step as the keys go by.
  ON_ANY_DEVICE void attend(int64_t row) const {
    const int64_t head = row / tokens;
    const float* query = queries + row * size;
    float* result = results + row * size;
    for (int64_t i = 0; i < size; ++i) {
      result[i] = 0;
    }

    float highest = -INFINITY;
    float total = 0;
    const int64_t visible = keys.past_length() + row % tokens + 1;
    for (int64_t token = 0; token < visible; ++token) {
      const float* key = keys.present + (head * keys.present_room + token) * size;
      const float* value = values.present + (head * values.present_room + token) * size;

      float score = 0;
      for (int64_t i = 0; i < size; ++i) {
        score += query[i] * key[i];
      }
      score /= sqrtf(static_cast<float>(size));

      const float fading = expf(highest - fmaxf(highest, score));
      highest = fmaxf(highest, score);
      const float weight = expf(score - highest);
      total = total * fading + weight;
      for (int64_t i = 0; i < size; ++i) {
        result[i] = result[i] * fading + weight * value[i];
      }
    }

    for (int64_t i = 0; i < size; ++i) {
      result[i] /= total;
    }
  }

  ON_ANY_DEVICE void append_to(const Cache& cache, int64_t head, int64_t i) const {
    const int64_t length = cache.past_length();
    float* present = cache.present + head * cache.present_room * size + i;

    // With a live length the past is there already.
    for (int64_t token = 0; token < length && cache.live_length == nullptr; ++token) {
      present[token * size] = cache.past[(head * cache.past_room + token) * size + i];
    }
    for (int64_t token = 0; token < tokens; ++token) {
      present[(length + token) * size] = cache.added[(head * tokens + token) * size + i];
    }
  }

  int64_t heads;  // Of the whole batch.
  int64_t tokens;
  int64_t size;
  const float* queries;
  float* results;
  Cache keys;
  Cache values;
};
