#include "plugin_packs/cuda_basic/formula/spelling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace mini_infer::cuda_packs::formula {
namespace {

struct Function {
  std::string_view name;
  const char* of_floats;
  const char* of_integers = nullptr;
};

constexpr Function for_all(std::string_view name, const char* pattern) {
  return {name, pattern, pattern};
}

constexpr Function kComparisons[] = {
    for_all("Equal", "$0 == $1"), for_all("Less", "$0 < $1"), for_all("Greater", "$0 > $1"),
    for_all("LessOrEqual", "$0 <= $1"), for_all("GreaterOrEqual", "$0 >= $1")};

constexpr Function kFunctions[] = {
    for_all("Identity", "$0"),
    for_all("Where", "$0 ? $1 : $2"),
    for_all("Max", "larger($0, $1)"),
    for_all("Min", "smaller($0, $1)"),
    for_all("AtLeast", "$0 < $1 ? $1 : $0"),
    for_all("AtMost", "$0 > $1 ? $1 : $0"),
    for_all("Relu", "$0 < 0 ? 0 : $0"),
    for_all("Sign", "$0 > 0 ? 1 : $0 < 0 ? -1 : $0"),
    for_all("Mod", "modulo($0, $1)"),
    for_all("Remainder", "truncated_remainder($0, $1)"),
    for_all("Pow", "power($0, $1)"),

    {"Add", "$0 + $1", "bits($0) + bits($1)"},
    {"Sub", "$0 - $1", "bits($0) - bits($1)"},
    {"Mul", "$0 * $1", "bits($0) * bits($1)"},
    {"Div", "$0 / $1", "quotient($0, $1)"},
    {"Neg", "-$0", "-bits($0)"},
    {"Abs", "fabs($0)", "$0 < 0 ? -bits($0) : $0"},
    {"PRelu", "$0 < 0 ? $0 * $1 : $0", "$0 < 0 ? bits($0) * bits($1) : $0"},

    {"And", nullptr, "$0 && $1"},
    {"Or", nullptr, "$0 || $1"},
    {"Xor", nullptr, "$0 != $1"},
    {"Not", nullptr, "!$0"},
    {"BitwiseAnd", nullptr, "$0 & $1"},
    {"BitwiseOr", nullptr, "$0 | $1"},
    {"BitwiseXor", nullptr, "$0 ^ $1"},
    {"BitwiseNot", nullptr, "~$0"},
    {"ShiftLeft", nullptr, "bits($1) < 8 * sizeof($0) ? bits($0) << $1 : 0"},
    {"ShiftRight", nullptr, "bits($1) < 8 * sizeof($0) ? $0 >> $1 : $0 < 0 ? -1 : 0"},

    {"Acos", "acos($0)"},
    {"Acosh", "acosh($0)"},
    {"Asin", "asin($0)"},
    {"Asinh", "asinh($0)"},
    {"Atan", "atan($0)"},
    {"Atanh", "atanh($0)"},
    {"Ceil", "ceil($0)"},
    {"Cos", "cos($0)"},
    {"Cosh", "cosh($0)"},
    {"Erf", "erf($0)"},
    {"Exp", "exp($0)"},
    {"Expm1", "expm1($0)"},
    {"Floor", "floor($0)"},
    {"InverseSqrt", "rsqrt($0)"},
    {"IsInf", "isinf($0) && ($0 < 0 ? $1 : $2) != 0"},
    {"IsNaN", "isnan($0)"},
    {"Log", "log($0)"},
    {"Log1p", "log1p($0)"},
    {"Reciprocal", "1 / $0"},
    {"Round", "rint($0)"},
    {"Sin", "sin($0)"},
    {"Sinh", "sinh($0)"},
    {"Sqrt", "sqrt($0)"},
    {"Tan", "tan($0)"},

    {"Celu", "$0 < 0 ? $1 * expm1($0 / $1) : $0"},
    {"Elu", "$0 < 0 ? $1 * expm1($0) : $0"},
    {"Gelu", "gelu($0)"},
    {"GeluTanh", "gelu_tanh($0)"},
    {"HardSigmoid", "unit_clip($1 * $0 + $2)"},
    {"HardSwish", "hard_swish($0)"},
    {"Mish", "$0 * tanh(softplus($0))"},
    {"Selu", "$2 * ($0 < 0 ? $1 * expm1($0) : $0)"},
    {"Shrink", "$0 < -$1 ? $0 + $2 : $0 > $1 ? $0 - $2 : 0"},
    {"Sigmoid", "sigmoid($0)"},
    {"Softplus", "softplus($0)"},
    {"Softsign", "$0 / (1 + fabs($0))"},
    {"Swish", "times_sigmoid($0, $1 * $0)"},
    {"Tanh", "hyperbolic_tangent($0)"},
    {"ThresholdedRelu", "$0 > $1 ? $0 : 0"}};

const Function* find_function(std::span<const Function> table, const Term& term) {
  const auto found = std::ranges::find(table, term.function, &Function::name);
  return found != table.end() ? &*found : nullptr;
}

}  // namespace

std::string stored_type(DataType type) {
  return type == DataType::kBool ? "boolean" : std::string(name_of(type));
}

std::string computed_type(DataType type) {
  return std::string(name_of(is_16_bit_float(type) ? DataType::kFloat32 : type));
}

std::string spell_number(const Term& term) {
  const std::string type = computed_type(term.type);
  if (!is_float(term.type)) {
    return sdk::concat(type, "(", static_cast<uint64_t>(term.code), "ull)");
  }
  const auto value = std::bit_cast<double>(term.code);
  if (!std::isfinite(value)) {
    return sdk::concat(type, "(__longlong_as_double(", static_cast<uint64_t>(term.code), "ull))");
  }
  std::array<char, 32> digits{};
  std::to_chars(digits.begin(), digits.end(), value, std::chars_format::scientific);
  return sdk::concat(type, "(", +digits.data(), ")");
}

std::string spell_function(const Term& term, DataType operand_type) {
  if (term.function == "Cast") {
    return "widen(cast<" + stored_type(term.type) + ">($0))";
  }
  const Function* function = find_function(
      is_comparison(term) ? std::span<const Function>(kComparisons) : kFunctions, term);
  const char* pattern = function == nullptr      ? nullptr
                        : is_float(operand_type) ? function->of_floats
                                                 : function->of_integers;
  if (pattern == nullptr) {
    throw NoKernel();
  }
  return pattern;
}

bool is_comparison(const Term& term) {
  return find_function(kComparisons, term) != nullptr;
}

}  // namespace mini_infer::cuda_packs::formula
