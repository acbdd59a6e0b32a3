#pragma once

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"

// Outputs are dense, and may be an input of the same shape and type.
namespace mini_infer::cuda {

enum class UnaryOp {
  kAbs,
  kNeg,
  kSign,
  kSqrt,
  kReciprocal,
  kExp,
  kLog,
  kErf,
  kSin,
  kCos,
  kAtan,
  kFloor,
  kCeil,
  kRound,
  kSoftplus,
  kSoftsign,
  kMish,
  kElu,    // times beta
  kSwish,  // x * sigmoid(alpha * x)
};

// Integer division truncates, and gives 0 for a divisor of 0. kRemainder has the dividend's sign,
// and kModulo, which is for integers only, the divisor's.
enum class BinaryOp { kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kPRelu, kRemainder, kModulo };

enum class Comparison { kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual, kAnd, kOr, kXor };

enum class Predicate { kNot, kIsNan };

// y = activation(x + bias + residual), for floats. The bias repeats every `channels` elements;
// it and the residual may be null.
void bias_activation(const Activation& activation, Type type, int64_t count, int64_t channels,
                     const void* x, const void* bias, const void* residual, void* y,
                     cudaStream_t stream);

// int32 and int64. For floats, see formula.h.
void integer_binary(BinaryOp op, Type type, const Shape& shape, const Operand& a, const Operand& b,
                    void* y, cudaStream_t stream);

// Floats, int32, int64 and bool.
void compare(Comparison op, Type type, const Shape& shape, const Operand& a, const Operand& b,
             bool* y, cudaStream_t stream);

void test(Predicate predicate, Type type, int64_t count, const void* x, bool* y,
          cudaStream_t stream);

// Keeps the elements of each matrix on one side of a diagonal, which is included, and zeroes the
// rest.
struct Triangle {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t diagonal;
  bool upper;
};

void keep_triangle(size_t element_size, const Triangle& triangle, const void* x, void* y,
                   cudaStream_t stream);

void where(size_t element_size, const Shape& shape, const Operand& condition,
           const Operand& if_true, const Operand& if_false, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
