#include "host/graph/polynomial.h"

#include <algorithm>
#include <iterator>

#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

[[noreturn]] void overflow() {
  refuse("a size overflows 64 bits");
}

// This order survives multiplication, which long division relies on.
bool leads(const Polynomial::Term& a, const Polynomial::Term& b) {
  return a.atoms.size() != b.atoms.size() ? a.atoms.size() > b.atoms.size() : a.atoms < b.atoms;
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    overflow();
  }
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    overflow();
  }
  return product;
}

int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) {
    refuse("a size is divided by zero");
  }
  if (b == -1) {
    return checked_multiply(a, -1);
  }
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return a / b - (rounded_up ? 1 : 0);
}

Polynomial::Polynomial(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), leads);
  for (Term& term : terms) {
    if (!terms_.empty() && terms_.back().atoms == term.atoms) {
      terms_.back().coefficient = checked_add(terms_.back().coefficient, term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Term& term) { return term.coefficient == 0; });

  if (terms_.size() > limits::kExpressionTerms ||
      (!terms_.empty() && terms_[0].atoms.size() > limits::kExpressionDegree)) {
    refuse("a size's expression has more than {} terms or {} factors", limits::kExpressionTerms,
           limits::kExpressionDegree);
  }
}

std::optional<int64_t> Polynomial::as_constant() const {
  if (terms_.empty()) {
    return 0;
  }
  return terms_[0].atoms.empty() ? std::optional(terms_[0].coefficient) : std::nullopt;
}

std::optional<int> Polynomial::as_atom() const {
  if (terms_.size() == 1 && terms_[0].atoms.size() == 1 && terms_[0].coefficient == 1) {
    return terms_[0].atoms[0];
  }
  return std::nullopt;
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  std::vector<Term> sum = terms_;
  sum.insert(sum.end(), other.terms_.begin(), other.terms_.end());
  return Polynomial(std::move(sum));
}

Polynomial Polynomial::operator-(const Polynomial& other) const {
  return *this + other * constant(-1);
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  std::vector<Term> product;
  for (const Term& a : terms_) {
    for (const Term& b : other.terms_) {
      Term& term = product.emplace_back();
      term.coefficient = checked_multiply(a.coefficient, b.coefficient);
      std::merge(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                 std::back_inserter(term.atoms));
    }
  }
  return Polynomial(std::move(product));
}

std::optional<Polynomial> Polynomial::divide_exactly(const Polynomial& divisor) const {
  const Term& lead = divisor.terms_[0];
  Polynomial quotient;
  Polynomial rest = *this;

  while (!rest.terms_.empty()) {
    const Term& top = rest.terms_[0];
    Term factor{.coefficient = floor_divide(top.coefficient, lead.coefficient)};
    if (checked_multiply(factor.coefficient, lead.coefficient) != top.coefficient ||
        !std::includes(top.atoms.begin(), top.atoms.end(), lead.atoms.begin(), lead.atoms.end())) {
      return std::nullopt;
    }
    std::set_difference(top.atoms.begin(), top.atoms.end(), lead.atoms.begin(), lead.atoms.end(),
                        std::back_inserter(factor.atoms));

    const Polynomial step({std::move(factor)});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

}  // namespace mini_infer
