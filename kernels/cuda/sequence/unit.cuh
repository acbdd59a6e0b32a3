#pragma once

#include "kernels/cuda/sequence/cells.cuh"
#include "kernels/cuda/sequence/problem.cuh"

namespace mini_infer::cuda::recurrent {

// One lane's unit, for its two items. A warp has its scheduler nearly to itself, so every
// instruction of a round adds to the latency: addresses are worked out once.
template <typename T>
class Unit {
 public:
  __device__ Unit(const Problem& problem, const Place& place)
      : problem_(problem), layer_(problem.layer), place_(place) {
    const RecurrenceBuffers& buffers = problem.buffers;
    const int unit = min(place.unit, layer_.hidden - 1);
    const auto parameter = [&](const void* data, int rows, int row) {
      return read_or_zero<T>(data, (place.direction * rows + row) * layer_.hidden + unit);
    };
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
      const void* bias = gate < layer_.cell ? buffers.bias : nullptr;
      input_bias_[gate] = parameter(bias, 2 * layer_.cell, gate);
      state_bias_[gate] = parameter(bias, 2 * layer_.cell, layer_.cell + gate);
    }
#pragma unroll
    for (int gate = 0; gate < 3; ++gate) {
      peepholes_[gate] = parameter(buffers.peepholes, 3, gate);
    }

    time_stride_ = problem.offset_of(0, 0, 1, layer_.steps);
    for_each_item([&](int slot, int item) {
      const int64_t row = layer_.batch_first ? int64_t{item} * layer_.steps : item;
      inputs_[slot] = static_cast<const T*>(buffers.projected) + place.unit +
                      (row * layer_.directions + place.direction) * layer_.cell * layer_.hidden;
      outputs_[slot] = static_cast<T*>(buffers.all_h) + offset_of(item, layer_.steps);
      shared_[slot] = reinterpret_cast<T*>(problem.shared_state(0, place.direction, place.tile)) +
                      place_in_tile<T>(item, place.unit);

      lengths_[slot] = buffers.lengths != nullptr ? buffers.lengths[item] : layer_.steps;
      if (lengths_[slot] < 0 || lengths_[slot] > layer_.steps) {
        *buffers.fault = {IndexFault::kSequenceLength, layer_.steps, lengths_[slot]};
        lengths_[slot] = 0;
      }
    });
  }

  __device__ void read_state() {
    for_each_item([&](int slot, int item) {
      const float2 state = problem_.exact_state()[offset_of(item)];
      state_.h[slot] = state.x;
      state_.c[slot] = state.y;
    });
  }

  // Only starts the loads, which arrive while the state is shared and multiplied.
  __device__ void fetch_input(int round) {
    const int step = problem_.step_of(round);
    for_each_item([&](int slot, int /*item*/) {
      const T* projected = inputs_[slot] + time_of(step, slot) * time_stride_ * layer_.cell;
#pragma unroll
      for (int gate = 0; gate < kMostGates; ++gate) {
        if (gate < layer_.cell && step < layer_.steps) {
          projected_[gate][slot] = projected[gate * layer_.hidden];
        }
      }
    });
  }

  __device__ void advance(int round, const Pair (&products)[kMostGates]) {
    Gates gates;
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
      gates.of_input[gate] = convert_lanes<float>(projected_[gate]) + both(input_bias_[gate]);
      gates.of_state[gate] = products[gate] + both(state_bias_[gate]);
    }

    const bool has_peepholes = problem_.buffers.peepholes != nullptr;
    const bool is_usual = layer_.has_usual_functions && layer_.clip == INFINITY &&
                          !layer_.input_forget && !has_peepholes;
    const Pair shared =
        is_usual ? apply(Cell<T, true>{layer_, place_.direction, peepholes_, false}, round, gates)
                 : apply(Cell<T, false>{layer_, place_.direction, peepholes_, has_peepholes}, round,
                         gates);

    const int64_t next = (round & 1) == 0 ? problem_.shared_state_bytes() / sizeof(T) : 0;
    for_each_item([&](int slot, int /*item*/) { shared_[slot][next] = shared[slot]; });
  }

  __device__ void write_step(int round) const {
    const int step = problem_.step_of(round);
    for_each_item([&](int slot, int /*item*/) {
      if (problem_.buffers.all_h != nullptr) {
        outputs_[slot][time_of(step, slot) * time_stride_] =
            step < lengths_[slot] ? state_.h[slot] : 0;
      }
    });
  }

  __device__ void write_state(bool is_final) const {
    for_each_item([&](int slot, int item) {
      const int64_t offset = offset_of(item);
      problem_.exact_state()[offset] = {state_.h[slot], state_.c[slot]};
      if (is_final) {
        const bool has_run = lengths_[slot] > 0;
        write_if_wanted<T>(problem_.buffers.final_h, offset, has_run ? state_.h[slot] : 0);
        write_if_wanted<T>(problem_.buffers.final_c, offset, has_run ? state_.c[slot] : 0);
      }
    });
  }

 private:
  // Returns what the next round multiplies.
  template <bool kIsUsual>
  __device__ Pair apply(const Cell<T, kIsUsual>& cell, int round, const Gates& gates) {
    State next;
    if (layer_.cell == Recurrence::kLstm) {
      next = cell.lstm(gates, state_);
    } else if (layer_.cell == Recurrence::kPlain) {
      next = cell.plain(gates);
    } else if (layer_.linear_before_reset) {
      next = cell.gru(gates, state_);
    } else if ((round & 1) == 1) {
      next = cell.finish_gru(gates.sum(kCandidate), state_);
    } else {
      state_.c = cell.gate(0, gates.sum(kUpdate));
      return cell.gate(0, gates.sum(kReset)) * state_.h;
    }

#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      if (problem_.step_of(round) < lengths_[slot]) {
        state_.h[slot] = next.h[slot];
        state_.c[slot] = next.c[slot];
      }
    }
    return state_.h;
  }

  template <typename Function>
  __device__ void for_each_item(Function function) const {
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      if (place_.unit < layer_.hidden && place_.first_item + slot < layer_.batch) {
        function(slot, place_.first_item + slot);
      }
    }
  }

  __device__ int64_t offset_of(int item, int steps = 1) const {
    return problem_.offset_of(place_.direction, item, 0, steps) + place_.unit;
  }

  // The steps past a sequence's end visit its padding, in either direction.
  __device__ int time_of(int step, int slot) const {
    const bool reverse = layer_.reverse || place_.direction == 1;
    return reverse && step < lengths_[slot] ? lengths_[slot] - 1 - step : step;
  }

  const Problem& problem_;
  const Recurrence& layer_;
  const Place& place_;
  float input_bias_[kMostGates];
  float state_bias_[kMostGates];
  float peepholes_[3];

  int64_t time_stride_;  // of the outputs
  const T* inputs_[2];
  T* outputs_[2];
  T* shared_[2];
  int lengths_[2] = {};

  Vector<T, 2> projected_[kMostGates] = {};
  State state_ = {};
};

}  // namespace mini_infer::cuda::recurrent
