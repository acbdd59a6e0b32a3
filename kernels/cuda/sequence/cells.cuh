// What one unit of a recurrent layer makes of its gates, for two items of the batch at once.
#pragma once

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/sequence/recurrence.h"

namespace mini_infer::cuda::recurrent {

constexpr int kMostGates = Recurrence::kLstm;

using Pair = Vector<float, 2>;

__device__ inline Pair both(float value) {
  return {value, value};
}

__device__ inline Pair operator+(Pair a, Pair b) {
  return {a[0] + b[0], a[1] + b[1]};
}

__device__ inline Pair operator-(Pair a, Pair b) {
  return {a[0] - b[0], a[1] - b[1]};
}

__device__ inline Pair operator*(Pair a, Pair b) {
  return {a[0] * b[0], a[1] * b[1]};
}

// Each gate's two products, with their biases.
struct Gates {
  Pair of_input[kMostGates];
  Pair of_state[kMostGates];

  __device__ Pair sum(int gate) const { return of_input[gate] + of_state[gate]; }
};

enum GruGate { kUpdate, kReset, kCandidate };

struct State {
  Pair h;
  Pair c;  // Between the two rounds of a GRU's step, its update gate.
};

// With kIsUsual, the functions are ONNX's defaults, and nothing is clipped. Such a step has no
// branches, so its gates overlap.
template <typename T, bool kIsUsual>
struct Cell {
  const Recurrence& layer;
  int direction;
  const float (&peepholes)[3];
  bool has_peepholes;

  __device__ State plain(const Gates& gates) const {
    return {gate(kIsUsual ? 1 : 0, gates.sum(0))};
  }

  __device__ State lstm(const Gates& gates, const State& state) const {
    enum Gate { kInput, kOutput, kForget, kCandidate };
    const auto peeping = [&](Gate index, Pair c) {
      return !kIsUsual && has_peepholes ? gates.sum(index) + both(peepholes[index]) * c
                                        : gates.sum(index);
    };

    Pair opened[] = {clipped(peeping(kInput, state.c)), clipped(peeping(kForget, state.c))};
    activate_all<T>(activation(0), opened);
    const Pair kept = !kIsUsual && layer.input_forget ? both(1) - opened[0] : opened[1];
    const Pair c = kept * state.c + opened[0] * gate(1, gates.sum(kCandidate));
    return {gate(0, peeping(kOutput, c)) * function(2, c), c};
  }

  // With linear_before_reset.
  __device__ State gru(const Gates& gates, const State& state) const {
    Pair opened[] = {clipped(gates.sum(kUpdate)), clipped(gates.sum(kReset))};
    activate_all<T>(activation(0), opened);
    const Pair candidate = gates.of_input[kCandidate] + opened[kReset] * gates.of_state[kCandidate];
    return finish_gru(candidate, {state.h, opened[kUpdate]});
  }

  __device__ State finish_gru(Pair candidate, const State& state) const {
    candidate = gate(1, candidate);
    return {candidate + state.c * (state.h - candidate)};
  }

  __device__ Pair gate(int index, Pair sum) const { return function(index, clipped(sum)); }

  __device__ Pair function(int index, Pair values) const {
    activate<T>(activation(index), values);
    return values;
  }

  __device__ Pair clipped(Pair sum) const {
    if constexpr (!kIsUsual) {
      transform(sum, [&](float x) { return clip(x, -layer.clip, layer.clip); });
    }
    return sum;
  }

  __device__ Activation activation(int index) const {
    const Activation usual{index == 0 ? Activation::kSigmoid : Activation::kTanh};
    return kIsUsual ? usual : layer.functions[direction][index];
  }
};

}  // namespace mini_infer::cuda::recurrent
