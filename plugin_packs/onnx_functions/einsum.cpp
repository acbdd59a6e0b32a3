// Einsum, as matrix products from left to right.
#include <cctype>
#include <map>

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/indexing.h"

namespace mini_infer::onnx_ops {
namespace {

struct EinsumParam {
  std::string equation;

  void fields(Fields& field) { field.required("equation", equation); }
};

// A character for each axis. Those under an ellipsis are the codes 1, 2, ... from its end.
using Labels = std::string;

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  std::map<char, Dim> sizes;

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) {
      shape.push_back(sizes.at(label));
    }
    return shape;
  }
};

constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

Labels read_term(std::string term, int64_t ellipsis_rank) {
  const size_t dots = term.find(kEllipsis);
  if (dots != std::string::npos) {
    term.erase(dots, kEllipsis.size());
  }
  for (const char label : term) {
    require(std::isalpha(static_cast<unsigned char>(label)) != 0, "the equation has a stray '",
            std::string(1, label), "'");
  }
  for (char label = 1; dots != std::string::npos && label <= ellipsis_rank; ++label) {
    term.insert(dots, 1, label);
  }
  return term;
}

// The ellipsis, and then the letters that occur once, in the order of their codes.
std::string implicit_output(const Equation& equation, const Labels& all) {
  std::string term(kEllipsis);
  for (const auto& [label, size] : equation.sizes) {
    if (label > MI_MAX_RANK && std::count(all.begin(), all.end(), label) == 1) {
      term += label;
    }
  }
  return term;
}

Equation read_equation(Node node) {
  std::string text = node.param<EinsumParam>().equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string terms = text.substr(0, arrow) + ",";
  require(std::count(terms.begin(), terms.end(), ',') == node.input_count(),
          "the equation must have a term for each of the ", node.input_count(), " inputs");

  Equation equation;
  Labels all;
  for (int index = 0; index < node.input_count(); ++index) {
    const Value input = node.input(index);
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);

    const Labels labels = read_term(term, input.rank() - std::ssize(term) + std::ssize(kEllipsis));
    require(std::ssize(labels) == input.rank(), "the term '", term, "' does not fit '",
            input.name(), "', which has rank ", input.rank());
    for (int axis = 0; axis < input.rank(); ++axis) {
      Dim& size = equation.sizes.try_emplace(labels[axis], 1).first->second;
      size = Dim::apply(MI_DIM_BROADCAST, size, input.dim(axis));
    }
    equation.inputs.push_back(labels);
    all += labels;
  }

  const auto letters = equation.sizes.upper_bound(MI_MAX_RANK);
  equation.output = read_term(
      arrow == std::string::npos ? implicit_output(equation, all) : text.substr(arrow + 2),
      std::distance(equation.sizes.begin(), letters));
  for (const char label : equation.output) {
    require(has(all, label) && equation.output.find(label) == equation.output.rfind(label),
            "the output's label '", std::string(1, label), "' is repeated, or in no input");
  }
  return equation;
}

void infer_einsum(ShapeContext& node) {
  const DataType dtype = common_type(node, TypeClass::kNumber);
  const Equation equation = read_equation(node);
  for (int index = 0; index < node.input_count(); ++index) {
    require_broadcasts(node, index, equation.shape_of(equation.inputs[index]));
  }
  node.set_output(0, dtype, equation.shape_of(equation.output));
}

class EinsumWriter {
 public:
  EinsumWriter(Node node, Builder& build) : equation_(read_equation(node)), build_(build) {}

  Value write(Node node) {
    Term result = read_input(node, 0);
    for (int index = 1; index < node.input_count(); ++index) {
      Labels later = equation_.output;
      for (int rest = index + 1; rest < node.input_count(); ++rest) {
        later += equation_.inputs[rest];
      }
      const Term next = read_input(node, index);
      result = multiply(keep_only(result, later + next.labels),
                        keep_only(next, later + result.labels), later);
    }
    return arrange(keep_only(result, equation_.output), equation_.output);
  }

 private:
  struct Term {
    Value value;
    Labels labels;
  };

  static Labels filter(Labels labels, const Labels& others, bool shared) {
    std::erase_if(labels, [&](char label) { return has(others, label) != shared; });
    return labels;
  }

  Dim size_of(const Labels& labels) const { return product(equation_.shape_of(labels)); }

  // At full size, and with the diagonal taken wherever a label repeats.
  Term read_input(Node node, int index) {
    const Labels& labels = equation_.inputs[index];
    Term term{build_.expand(node.input(index), equation_.shape_of(labels)), labels};
    for (const char label : labels) {
      while (term.labels.find(label) != term.labels.rfind(label)) {
        term = take_diagonal(term, label);
      }
    }
    return term;
  }

  Term take_diagonal(const Term& term, char label) {
    Labels others = term.labels;
    others.erase(others.rfind(label), 1);
    others.erase(others.rfind(label), 1);

    const Dim size = equation_.sizes.at(label);
    Shape shape = equation_.shape_of(others);
    shape.push_back(size * size);
    const Value squares = build_.reshape(arrange(term, others + label + label), shape);
    const Value diagonal = build_.op("Mul", {build_.range(size), build_.integer(size + 1)});
    return {build_.op("Gather", {squares, diagonal}, GatherParam{-1}), others + label};
  }

  Value arrange(const Term& term, const Labels& order) {
    Labels unused = term.labels;
    Integers permutation;
    for (const char label : order) {
      permutation.push_back(static_cast<int64_t>(unused.find(label)));
      unused[permutation.back()] = 0;
    }
    return build_.transpose(term.value, permutation);
  }

  // Sums over the other labels.
  Term keep_only(const Term& term, const Labels& wanted) {
    Integers axes;
    for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (!has(wanted, term.labels[axis])) {
        axes.push_back(axis);
      }
    }
    return {build_.reduce("ReduceSum", term.value, axes, false), filter(term.labels, wanted, true)};
  }

  Value as_matrices(const Term& term, const Labels& batch, const Labels& rows,
                    const Labels& columns) {
    // Attention is recognised only if its batch and its heads stay apart.
    Shape shape = batch.size() <= 2 ? equation_.shape_of(batch) : Shape{size_of(batch)};
    shape.insert(shape.end(), {size_of(rows), size_of(columns)});
    return build_.reshape(arrange(term, batch + rows + columns), shape);
  }

  Term multiply(const Term& a, const Term& b, const Labels& later) {
    // A constant on the right becomes a layer's weights, which are packed only once.
    if (a.value.is_constant() && !b.value.is_constant()) {
      return multiply(b, a, later);
    }

    const Labels shared = filter(a.labels, b.labels, true);
    const Labels batch = filter(shared, later, true);
    const Labels summed = filter(shared, later, false);
    const Labels rows = filter(a.labels, shared, false);
    const Labels columns = filter(b.labels, shared, false);

    const Value left = as_matrices(a, batch, rows, summed);
    const Value right = as_matrices(b, batch, summed, columns);
    const Value result =
        summed.empty() ? build_.op("Mul", {left, right}) : build_.matmul(left, right);
    const Labels labels = batch + rows + columns;
    return {build_.reshape(result, equation_.shape_of(labels)), labels};
  }

  Equation equation_;
  Builder& build_;
};

void decompose_einsum(Node node, Builder& build) {
  build.replace(node.output(), EinsumWriter(node, build).write(node));
}

void spell_out_einsum(Node node, Patch& patch) {
  Builder build(patch);
  decompose_einsum(node, build);
}

REGISTER_SCHEMA("", "Einsum", infer_einsum)
    .versions(12)
    .inputs(1, kUnbounded)
    .fields<EinsumParam>();
REGISTER_DECOMPOSITION(decompose_einsum, "", "Einsum");

// Its products fuse with their neighbours only if they are there before those fuse on their own.
// Within this phase, a higher-ranked pack's rewrites still see the Einsum first.
REGISTER_REWRITE(spell_out_einsum, "", "Einsum").phase(MI_PHASE_FUSE);

}  // namespace
}  // namespace mini_infer::onnx_ops
