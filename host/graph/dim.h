// Symbolic sizes. They are inferred once for a plan, and evaluated for each new set of shapes.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "host/core/limits.h"
#include "host/graph/polynomial.h"
#include "mini_infer/abi/graph.h"

namespace mini_infer {

class DimPool;

// The extremes of int64_t stand for no bound.
struct Bounds {
  int64_t lowest = 0;
  int64_t highest = 0;
};

}  // namespace mini_infer

struct mi_expression {
  mini_infer::DimPool* pool;
  mini_infer::Polynomial polynomial;
  mini_infer::Bounds bounds;
  int last_symbol;
};

inline bool operator==(mi_dim a, mi_dim b) {
  return a.number == b.number && a.expression == b.expression;
}

namespace mini_infer {

using Dim = mi_dim;

constexpr Dim number(int64_t value) {
  return {value, nullptr};
}

constexpr bool is_number(Dim dim) {
  return dim.expression == nullptr;
}

// The index of the newest symbol that it mentions, or -1.
inline int last_symbol(Dim dim) {
  return is_number(dim) ? -1 : dim.expression->last_symbol;
}

Bounds bounds(Dim dim);
Dim apply(mi_dim_op op, Dim a, Dim b);
std::string to_string(Dim dim);

// Owns the expressions of one graph. Once planning has ended, any thread may read it.
class DimPool {
 public:
  // What a polynomial cannot take apart: a symbol, or a division, min, max or broadcast.
  struct Atom {
    std::optional<mi_dim_op> op;  // None for a symbol.
    Dim a{};
    Dim b{};
    Bounds bounds;
    int last_symbol = -1;
    int depth = 0;
  };

  DimPool() = default;
  DimPool(const DimPool&) = delete;
  DimPool& operator=(const DimPool&) = delete;

  // Symbols are numbered from 0, in the order of their creation.
  Dim add_symbol(std::string name);

  int symbol_count() const { return static_cast<int>(symbol_names_.size()); }
  const std::string& symbol_name(int symbol) const { return symbol_names_[symbol]; }
  size_t atom_count() const { return atoms_.size(); }
  const Atom& atom(int id) const { return atoms_[id]; }

  // Each symbol that any of them mentions, once.
  std::vector<int> symbols_in(std::vector<Dim> dims) const;

  // Simplifies as it goes. At least one of the two is an expression of this pool.
  Dim apply(mi_dim_op op, Dim a, Dim b);

 private:
  using AtomKey = std::tuple<mi_dim_op, Polynomial, Polynomial>;

  Dim intern(const Polynomial& polynomial);
  Dim intern_atom(mi_dim_op op, Dim a, Dim b, Bounds range);
  const Atom* atom_of(Dim dim, mi_dim_op op) const;
  bool always_at_most(Dim a, Dim b);

  Dim divide(Dim a, Dim b);
  Dim divide_by_number(Dim a, int64_t divisor);
  Dim extreme(mi_dim_op op, Dim a, Dim b);
  Dim broadcast(Dim a, Dim b);

  std::vector<std::string> symbol_names_;
  std::vector<Atom> atoms_;
  std::map<AtomKey, int> atom_ids_;
  std::map<Polynomial, mi_expression> expressions_;
};

// Evaluates dims at given values of the symbols.
class Evaluator {
 public:
  // Negative for a symbol that has no value yet.
  using SymbolValue = std::function<int64_t(int symbol)>;

  Evaluator(const DimPool& pool, SymbolValue value_of)
      : pool_(&pool), value_of_(std::move(value_of)) {}

  int64_t operator()(Dim dim);
  std::vector<int64_t> operator()(const std::vector<Dim>& dims);

 private:
  int64_t evaluate_atom(int id);

  const DimPool* pool_;
  SymbolValue value_of_;
  std::unordered_map<int, int64_t> atoms_;
};

}  // namespace mini_infer
