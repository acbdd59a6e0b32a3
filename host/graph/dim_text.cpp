// Dims as people read them: "batch*seq", "floor((height + 1)/2)".
#include "host/core/error.h"
#include "host/core/text.h"
#include "host/graph/dim.h"

namespace mini_infer {
namespace {

// Written out in full, a shared expression can be exponentially long.
constexpr int kMaxWrittenDepth = 6;

std::string operand_text(Dim dim) {
  const bool simple = is_number(dim) || dim.expression->polynomial.as_atom();
  return simple ? to_string(dim) : fmt::format("({})", to_string(dim));
}

std::string atom_text(const DimPool& pool, int id) {
  const DimPool::Atom& atom = pool.atom(id);
  if (!atom.op) {
    return pool.symbol_name(atom.last_symbol);
  }
  if (atom.depth > kMaxWrittenDepth) {
    return fmt::format("size{}", id);
  }
  if (atom.op == MI_DIM_DIVIDE) {
    return fmt::format("floor({}/{})", operand_text(atom.a), operand_text(atom.b));
  }
  const char* name = atom.op == MI_DIM_MIN ? "min" : atom.op == MI_DIM_MAX ? "max" : "broadcast";
  return fmt::format("{}({}, {})", name, to_string(atom.a), to_string(atom.b));
}

}  // namespace

std::string to_string(Dim dim) {
  if (is_number(dim)) {
    return std::to_string(dim.number);
  }

  std::string text;
  for (const auto& [atoms, coefficient] : dim.expression->polynomial.terms()) {
    if (!text.empty()) {
      text += coefficient < 0 ? " - " : " + ";
    } else if (coefficient < 0) {
      text += '-';
    }

    const std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (atoms.empty()) {
      text += magnitude;
    } else if (magnitude != "1") {
      text += magnitude + "*";
    }
    text += join(atoms, "*", [&](int id) { return atom_text(*dim.expression->pool, id); });
  }
  return text;
}

}  // namespace mini_infer
