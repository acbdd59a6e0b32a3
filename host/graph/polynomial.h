// The canonical form behind symbolic dims: a sum of integer multiples of products of atoms.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace mini_infer {

// Both fail on overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

// Rounds down, and fails on division by zero.
int64_t floor_divide(int64_t a, int64_t b);

class Polynomial {
 public:
  struct Term {
    std::vector<int> atoms;  // Sorted, with repeats for powers. Empty in the constant term.
    int64_t coefficient = 0;

    auto operator<=>(const Term&) const = default;
  };

  Polynomial() = default;

  // Sorts the terms, highest degree first, and merges those that are alike.
  explicit Polynomial(std::vector<Term> terms);

  static Polynomial constant(int64_t number) { return Polynomial({Term{{}, number}}); }
  static Polynomial atom(int id) { return Polynomial({Term{{id}, 1}}); }

  const std::vector<Term>& terms() const { return terms_; }
  std::optional<int64_t> as_constant() const;
  std::optional<int> as_atom() const;

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const;
  Polynomial operator*(const Polynomial& other) const;

  // The quotient, if the divisor, which is not zero, leaves no remainder.
  std::optional<Polynomial> divide_exactly(const Polynomial& divisor) const;

  auto operator<=>(const Polynomial&) const = default;

 private:
  std::vector<Term> terms_;
};

}  // namespace mini_infer
