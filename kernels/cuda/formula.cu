// The kernel interprets the steps. All threads take the same branches, and memory is the limit, so
// compiling a kernel for each formula would gain little.
#include "kernels/cuda/formula.h"

#include <algorithm>

#include "kernels/cuda/device/activation.cuh"
#include "kernels/cuda/device/indexer.cuh"

namespace mini_infer::cuda {
namespace {

constexpr int kInputs = Formula::kMostInputs;

__device__ float softplus(float x) {
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

// Not inlined: one copy of the long functions serves every lane and type.
__device__ __noinline__ float apply(UnaryOp op, float alpha, float beta, float x) {
  switch (op) {
    case UnaryOp::kAbs:
      return fabsf(x);
    case UnaryOp::kNeg:
      return -x;
    case UnaryOp::kSign:
      return x == 0 || isnan(x) ? x : copysignf(1, x);
    case UnaryOp::kSqrt:
      return sqrtf(x);
    case UnaryOp::kReciprocal:
      return 1 / x;
    case UnaryOp::kExp:
      return expf(x);
    case UnaryOp::kLog:
      return logf(x);
    case UnaryOp::kErf:
      return erff(x);
    case UnaryOp::kSin:
      return sinf(x);
    case UnaryOp::kCos:
      return cosf(x);
    case UnaryOp::kAtan:
      return atanf(x);
    case UnaryOp::kFloor:
      return floorf(x);
    case UnaryOp::kCeil:
      return ceilf(x);
    case UnaryOp::kRound:
      return rintf(x);
    case UnaryOp::kSoftplus:
      return softplus(x);
    case UnaryOp::kSoftsign:
      return x / (1 + fabsf(x));
    case UnaryOp::kMish:
      return x * tanhf(softplus(x));
    case UnaryOp::kElu:
      return beta * (x > 0 ? x : alpha * expm1f(x));
    case UnaryOp::kSwish:
      return x * sigmoid(alpha * x);
  }
  return x;
}

__device__ __noinline__ float apply_rare(BinaryOp op, float a, float b) {
  if (op == BinaryOp::kPow) {
    return b == 2 ? a * a : powf(a, b);
  }
  return op == BinaryOp::kDiv ? a / b : fmodf(a, b);
}

template <int N, typename Function>
__device__ void combine(Vector<float, N>& a, const Vector<float, N>& b, Function function) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    a[lane] = function(a[lane], b[lane]);
  }
}

template <int N>
__device__ void apply(BinaryOp op, Vector<float, N>& left, const Vector<float, N>& right) {
  switch (op) {
    case BinaryOp::kAdd:
      return combine(left, right, [](float a, float b) { return a + b; });
    case BinaryOp::kSub:
      return combine(left, right, [](float a, float b) { return a - b; });
    case BinaryOp::kMul:
      return combine(left, right, [](float a, float b) { return a * b; });
    case BinaryOp::kMin:
      return combine(left, right, [](float a, float b) { return minimum(a, b); });
    case BinaryOp::kMax:
      return combine(left, right, [](float a, float b) { return maximum(a, b); });
    case BinaryOp::kPRelu:
      return combine(left, right, [](float a, float b) { return a < 0 ? a * b : a; });
    default:
      return combine(left, right, [=](float a, float b) { return apply_rare(op, a, b); });
  }
}

struct Program {
  int step_count;
  FormulaStep steps[Formula::kMostSteps];
  const void* inputs[kInputs];
  bool repeats[kInputs];  // along the innermost axis
  bool saturates;
};

template <typename T, int N>
__device__ Vector<T, N> repeated(T value) {
  Vector<T, N> values;
  transform(values, [=](T) { return value; });
  return values;
}

template <typename T, int N>
__global__ void formula_kernel(const __grid_constant__ Program program, int vectors,
                               Indexer<kInputs> indexer, T* y) {
  wait_for_previous_kernel();
  if (global_thread_index() >= vectors) {
    return;
  }
  const Offsets<kInputs> offsets = indexer(global_thread_index() * N);
  Vector<T, N> inputs[kInputs] = {};
#pragma unroll
  for (int input = 0; input < kInputs; ++input) {
    if (program.inputs[input] != nullptr) {
      const T* source = static_cast<const T*>(program.inputs[input]) + offsets.of[input];
      inputs[input] = program.repeats[input] ? repeated<T, N>(*source) : load_raw<N>(source);
    }
  }

  Vector<float, N> value = convert_lanes<float>(inputs[0]);
#pragma unroll 1
  for (int index = 0; index < program.step_count; ++index) {
    const FormulaStep& step = program.steps[index];
    if (step.kind == FormulaStep::kUnary) {
      transform(value, [&](float x) {
        return apply(static_cast<UnaryOp>(step.op), step.alpha, step.beta, x);
      });
    } else if (step.kind == FormulaStep::kActivation) {
      activate<float>({static_cast<Activation::Kind>(step.op), step.alpha, step.beta}, value);
    } else {
      Vector<float, N> other = repeated<float, N>(step.alpha);
#pragma unroll
      for (int input = 0; input < kInputs; ++input) {
        if (step.operand == input) {
          other = convert_lanes<float>(inputs[input]);
        }
      }
      if (step.reversed) {
        const Vector<float, N> right = value;
        value = other;
        other = right;
      }
      apply(static_cast<BinaryOp>(step.op), value, other);
    }
  }

  if (program.saturates) {
    transform(value, [](float x) { return saturate<T>(x); });
  }
  store(y + global_thread_index() * N, value);
}

}  // namespace

void evaluate(const Formula& formula, Type type, const Shape& shape,
              const std::vector<Operand>& inputs, void* y, cudaStream_t stream) {
  if (formula.steps.size() > Formula::kMostSteps || inputs.size() > Formula::kMostInputs) {
    throw Error("a formula is too long for the CUDA kernel");
  }
  std::array<Strides, kInputs> strides;
  for (size_t input = 0; input < kInputs; ++input) {
    strides[input] = input < inputs.size() ? inputs[input].strides : Strides(shape.size());
  }
  const Walk<kInputs> walk(shape, strides);

  Program program = {};
  program.step_count = formula.steps.size();
  std::copy(formula.steps.begin(), formula.steps.end(), program.steps);
  program.saturates = formula.overflow == Overflow::kSaturate;

  dispatch_float(type, [&]<typename T>(T) {
    bool wide = walk.axes.front().size % kLanes<T> == 0 && is_aligned(y);
    for (size_t input = 0; input < inputs.size(); ++input) {
      program.inputs[input] = inputs[input].data;
      program.repeats[input] = walk.inner_stride(input) == 0;
      wide = wide && (program.repeats[input] ||
                      (walk.has_runs(input, kLanes<T>) && is_aligned(inputs[input].data)));
    }
    const int vectors = to_index(element_count(shape)) / (wide ? kLanes<T> : 1);
    launch(wide ? formula_kernel<T, kLanes<T>> : formula_kernel<T, 1>, thread_per_item(vectors),
           stream, program, vectors, Indexer<kInputs>(walk), static_cast<T*>(y));
  });
}

}  // namespace mini_infer::cuda
