// Arithmetic on dims, with the simplifications that let equal sizes be recognised as equal.
#include "host/graph/dim.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "host/core/error.h"

namespace mini_infer {
namespace {

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, kLowest, kHighest));
}

Bounds operator+(Bounds a, Bounds b) {
  const bool open_below = a.lowest == kLowest || b.lowest == kLowest;
  const bool open_above = a.highest == kHighest || b.highest == kHighest;
  return {open_below ? kLowest : saturate(__int128{a.lowest} + b.lowest),
          open_above ? kHighest : saturate(__int128{a.highest} + b.highest)};
}

Bounds operator*(Bounds a, Bounds b) {
  // Doubling an open bound keeps it open under a factor of -1.
  const auto wide = [](int64_t x) { return x == kLowest || x == kHighest ? 2.0L * x : 1.0L * x; };
  const auto [lowest, highest] =
      std::minmax({wide(a.lowest) * wide(b.lowest), wide(a.lowest) * wide(b.highest),
                   wide(a.highest) * wide(b.lowest), wide(a.highest) * wide(b.highest)});
  return {static_cast<int64_t>(std::clamp<long double>(lowest, kLowest, kHighest)),
          static_cast<int64_t>(std::clamp<long double>(highest, kLowest, kHighest))};
}

Polynomial polynomial_of(Dim dim) {
  return is_number(dim) ? Polynomial::constant(dim.number) : dim.expression->polynomial;
}

int64_t apply_to_numbers(mi_dim_op op, int64_t a, int64_t b) {
  switch (op) {
    case MI_DIM_ADD:
      return checked_add(a, b);
    case MI_DIM_SUBTRACT:
      return checked_add(a, checked_multiply(b, -1));
    case MI_DIM_MULTIPLY:
      return checked_multiply(a, b);
    case MI_DIM_DIVIDE:
      return floor_divide(a, b);
    case MI_DIM_MIN:
      return std::min(a, b);
    case MI_DIM_MAX:
      return std::max(a, b);
    case MI_DIM_BROADCAST:
      return a == 1 ? b : a;
    default:
      refuse("{} is no operation on dims", op);
  }
}

}  // namespace

Bounds bounds(Dim dim) {
  return is_number(dim) ? Bounds{dim.number, dim.number} : dim.expression->bounds;
}

Dim apply(mi_dim_op op, Dim a, Dim b) {
  if (is_number(a) && is_number(b)) {
    return number(apply_to_numbers(op, a.number, b.number));
  }
  return (is_number(a) ? b : a).expression->pool->apply(op, a, b);
}

Dim DimPool::add_symbol(std::string name) {
  atoms_.push_back({.bounds = {0, limits::kOpenSize}, .last_symbol = symbol_count()});
  symbol_names_.push_back(std::move(name));
  return intern(Polynomial::atom(static_cast<int>(atoms_.size()) - 1));
}

std::vector<int> DimPool::symbols_in(std::vector<Dim> dims) const {
  std::vector<int> symbols;
  std::unordered_set<int> seen;

  while (!dims.empty()) {
    const Dim dim = dims.back();
    dims.pop_back();
    if (is_number(dim)) {
      continue;
    }

    for (const Polynomial::Term& term : dim.expression->polynomial.terms()) {
      for (const int id : term.atoms) {
        if (!seen.insert(id).second) {
          continue;
        }
        if (const Atom& atom = atoms_[id]; atom.op) {
          dims.insert(dims.end(), {atom.a, atom.b});
        } else {
          symbols.push_back(atom.last_symbol);
        }
      }
    }
  }
  return symbols;
}

Dim DimPool::apply(mi_dim_op op, Dim a, Dim b) {
  switch (op) {
    case MI_DIM_ADD:
      return intern(polynomial_of(a) + polynomial_of(b));
    case MI_DIM_SUBTRACT:
      return intern(polynomial_of(a) - polynomial_of(b));
    case MI_DIM_MULTIPLY:
      return intern(polynomial_of(a) * polynomial_of(b));
    case MI_DIM_DIVIDE:
      return divide(a, b);
    case MI_DIM_MIN:
    case MI_DIM_MAX:
      return extreme(op, a, b);
    case MI_DIM_BROADCAST:
      return broadcast(a, b);
    default:
      refuse("{} is no operation on dims", op);
  }
}

Dim DimPool::intern(const Polynomial& polynomial) {
  if (const auto constant = polynomial.as_constant()) {
    return number(*constant);
  }

  const auto [entry, is_new] =
      expressions_.try_emplace(polynomial, mi_expression{this, polynomial, {}, -1});
  mi_expression& expression = entry->second;

  if (is_new) {
    for (const Polynomial::Term& term : polynomial.terms()) {
      Bounds product{term.coefficient, term.coefficient};
      for (const int id : term.atoms) {
        product = product * atoms_[id].bounds;
        expression.last_symbol = std::max(expression.last_symbol, atoms_[id].last_symbol);
      }
      expression.bounds = expression.bounds + product;
    }
  }
  return {0, &expression};
}

Dim DimPool::intern_atom(mi_dim_op op, Dim a, Dim b, Bounds range) {
  if (range.lowest == range.highest) {
    return number(range.lowest);
  }

  AtomKey key{op, polynomial_of(a), polynomial_of(b)};
  if (op != MI_DIM_DIVIDE && std::get<2>(key) < std::get<1>(key)) {
    std::swap(std::get<1>(key), std::get<2>(key));
  }

  int depth = 0;
  for (const Polynomial* operand : {&std::get<1>(key), &std::get<2>(key)}) {
    for (const Polynomial::Term& term : operand->terms()) {
      for (const int id : term.atoms) {
        depth = std::max(depth, atoms_[id].depth + 1);
      }
    }
  }
  if (depth > limits::kExpressionDepth) {
    refuse("a size's expression is nested more than {} deep", limits::kExpressionDepth);
  }

  const auto [entry, is_new] = atom_ids_.try_emplace(key, static_cast<int>(atoms_.size()));
  if (is_new) {
    atoms_.push_back({op, a, b, range, std::max(last_symbol(a), last_symbol(b)), depth});
  }
  return intern(Polynomial::atom(entry->second));
}

const DimPool::Atom* DimPool::atom_of(Dim dim, mi_dim_op op) const {
  const auto id = is_number(dim) ? std::nullopt : dim.expression->polynomial.as_atom();
  return id && atoms_[*id].op == op ? &atoms_[*id] : nullptr;
}

bool DimPool::always_at_most(Dim a, Dim b) {
  if (bounds(a).highest <= bounds(b).lowest) {
    return true;
  }
  // A number may be extreme, and its bounds have already said all that there is to say.
  if (!is_number(a) && !is_number(b) && bounds(apply(MI_DIM_SUBTRACT, b, a)).lowest >= 0) {
    return true;
  }

  const Atom* least = atom_of(a, MI_DIM_MIN);
  const Atom* greatest = atom_of(b, MI_DIM_MAX);
  return (least != nullptr && (least->a == b || least->b == b)) ||
         (greatest != nullptr && (greatest->a == a || greatest->b == a));
}

Dim DimPool::divide(Dim a, Dim b) {
  if (b == number(0)) {
    refuse("a size is divided by zero");
  }
  if (const auto quotient = polynomial_of(a).divide_exactly(polynomial_of(b))) {
    return intern(*quotient);
  }
  if (is_number(b) && b.number > 0) {
    return divide_by_number(a, b.number);
  }

  const bool natural = bounds(a).lowest >= 0 && bounds(b).lowest >= 0;
  return intern_atom(MI_DIM_DIVIDE, a, b,
                     natural ? Bounds{0, bounds(a).highest} : Bounds{kLowest, kHighest});
}

// (d*q + r) / d is q + r / d. Taking out all of q makes (x - 1) / 2 + 1 and (x + 1) / 2 one size.
Dim DimPool::divide_by_number(Dim a, int64_t divisor) {
  std::vector<Polynomial::Term> whole;
  std::vector<Polynomial::Term> rest;
  int64_t common = divisor;

  for (const auto& [atoms, coefficient] : a.expression->polynomial.terms()) {
    const bool splits = atoms.empty() || coefficient % divisor == 0;
    const int64_t quotient = splits ? floor_divide(coefficient, divisor) : 0;
    whole.push_back({atoms, quotient});
    rest.push_back({atoms, checked_add(coefficient, checked_multiply(quotient, -divisor))});
    common = std::gcd(common, rest.back().coefficient % divisor);
  }
  for (Polynomial::Term& term : rest) {
    term.coefficient /= common;
  }
  divisor /= common;

  const Dim remainder = intern(Polynomial(std::move(rest)));
  const auto [lowest, highest] = bounds(remainder);
  const Bounds range{lowest == kLowest ? lowest : floor_divide(lowest, divisor),
                     highest == kHighest ? highest : floor_divide(highest, divisor)};
  const Dim fraction = intern_atom(MI_DIM_DIVIDE, remainder, number(divisor), range);
  return intern(Polynomial(std::move(whole)) + polynomial_of(fraction));
}

Dim DimPool::extreme(mi_dim_op op, Dim a, Dim b) {
  if (always_at_most(a, b)) {
    return op == MI_DIM_MIN ? a : b;
  }
  if (always_at_most(b, a)) {
    return op == MI_DIM_MIN ? b : a;
  }
  return intern_atom(op, a, b,
                     {apply_to_numbers(op, bounds(a).lowest, bounds(b).lowest),
                      apply_to_numbers(op, bounds(a).highest, bounds(b).highest)});
}

// Each shortcut is right wherever the two do broadcast, which the caller requires.
Dim DimPool::broadcast(Dim a, Dim b) {
  // Whether x is 1 only where y is, so that x is the answer.
  const auto decides = [this](Dim x, Dim y) {
    if (x == y || y == number(1) || x == number(0) || bounds(x).lowest > 1) {
      return true;
    }
    if (const Atom* both = atom_of(x, MI_DIM_BROADCAST)) {
      return both->a == y || both->b == y;
    }
    // A table of positions, sliced to the length of the sequence.
    const Atom* least = atom_of(y, MI_DIM_MIN);
    return least != nullptr && ((least->a == x && bounds(least->b).lowest > 1) ||
                                (least->b == x && bounds(least->a).lowest > 1));
  };

  if (decides(b, a) && (is_number(b) || !decides(a, b))) {
    return b;
  }
  if (decides(a, b)) {
    return a;
  }
  return intern_atom(MI_DIM_BROADCAST, a, b, {0, std::max(bounds(a).highest, bounds(b).highest)});
}

int64_t Evaluator::operator()(Dim dim) {
  if (is_number(dim)) {
    return dim.number;
  }

  int64_t sum = 0;
  for (const Polynomial::Term& term : dim.expression->polynomial.terms()) {
    int64_t product = term.coefficient;
    for (const int id : term.atoms) {
      product = checked_multiply(product, evaluate_atom(id));
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

std::vector<int64_t> Evaluator::operator()(const std::vector<Dim>& dims) {
  std::vector<int64_t> values(dims.size());
  std::transform(dims.begin(), dims.end(), values.begin(), std::ref(*this));
  return values;
}

int64_t Evaluator::evaluate_atom(int id) {
  const DimPool::Atom& atom = pool_->atom(id);
  if (!atom.op) {
    const int64_t value = value_of_(atom.last_symbol);
    if (value < 0) {
      fail(StatusCode::kRuntime, "the size {} is needed before the step that decides it has run",
           pool_->symbol_name(atom.last_symbol));
    }
    return value;
  }

  if (const auto known = atoms_.find(id); known != atoms_.end()) {
    return known->second;
  }
  const int64_t value = apply_to_numbers(*atom.op, (*this)(atom.a), (*this)(atom.b));
  atoms_.emplace(id, value);
  return value;
}

}  // namespace mini_infer
