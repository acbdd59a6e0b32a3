// The operators that select, join and rescale features.
#include "kernels/cpu/ml/features.h"

#include "plugin_packs/common/onnx/indexing.h"
#include "plugin_packs/onnx_ml/rows.h"

namespace mini_infer::onnx_ml {
namespace {

void set_float_output(ShapeContext& node) {
  require_type(node, 0, TypeClass::kNumber);
  node.set_output(0, DataType::kFloat32, node.input(0).shape());
}

// Calls visit(rows) with the input in its own type, which is one of the domain's four.
template <class Visit>
void with_typed_rows(const Call& call, Visit visit) {
  const DataType dtype = call.input(0).dtype();
  const bool found = TypeList<float, double, int64_t, int32_t>::visit(
      dtype, [&]<class T>(TypeTag<T>) { visit(Rows<T>(call)); });
  require(found, "the input is ", dtype, ", but must be floats, int64 or int32");
}

struct ArrayFeatureExtractor {
  using Param = NoParam;

  static void infer(ShapeContext& node) {
    require_rank(node, 0, 1, kUnbounded);
    require_type(node, 1, TypeClass::kIndex);

    Shape shape = node.input(0).rank() == 1 ? Shape{1, 1} : node.input(0).shape();
    shape.back() = product(node.input(1).shape());
    node.set_output(0, node.input(0).dtype(), shape);
  }

  ArrayFeatureExtractor(Node /*node*/, Param /*param*/) {}

  static void run(const Call& call) {
    const Tensor x = call.input(0);
    const AxisSplit split = split_at(x, -1);
    Integers indices = call.input(1).to_vector<int64_t>();
    for (int64_t& index : indices) {
      index = checked_index(index, split.length);
    }
    cpu::gather_slices(
        {split.outer, split.length, element_bytes(x), indices.data(), std::ssize(indices)}, x.raw(),
        call.output().raw(), parallel_of(call));
  }
};

// Each input is cut, or padded with zeros, to its number of features.
class FeatureVectorizer {
 public:
  struct Param {
    Integers widths;

    void fields(Fields& field) { field.required("inputdimensions", widths); }
  };

  static void infer(ShapeContext& node) {
    const Integers widths = node.param<Param>().widths;
    require_length("inputdimensions", widths.size(), node.input_count(), "input");

    const auto rows_of = [](Value input) { return input.rank() > 1 ? input.dim(0) : Dim(1); };
    Dim total = 0;
    for (int input = 0; input < node.input_count(); ++input) {
      require_type(node, input, TypeClass::kNumber);
      require(widths[input] >= 0, "inputdimensions holds a negative number");
      node.require(rows_of(node.input(input)) == rows_of(node.input(0)),
                   "the inputs must have equally many rows");
      total += widths[input];
    }
    node.set_output(0, DataType::kFloat32, {rows_of(node.input(0)), total});
  }

  FeatureVectorizer(Node /*node*/, Param param) : widths_(std::move(param.widths)) {}

  void run(const Call& call) const {
    const OutputTensor y = call.output();
    const int64_t rows = y.dim(0);
    const int64_t total = y.dim(1);
    auto* columns = y.data<float>();

    fill(call, y, {});
    for (int input = 0; input < call.input_count(); ++input) {
      const Tensor x = call.input(input);
      const int64_t given = x.size() / rows;
      const auto cast = cpu::cast_kernel(scalar_type(x), ScalarType::kFloat32);
      for_each_row(call, rows, given, [&](int64_t row) {
        cast(columns + row * total, min(given, widths_[input]),
             advance(x.raw(), row * given * element_bytes(x)));
      });
      columns += widths_[input];
    }
  }

 private:
  Integers widths_;
};

class Binarizer {
 public:
  struct Param {
    float threshold = 0;

    void fields(Fields& field) { field("threshold", threshold); }
  };

  static void infer(ShapeContext& node) {
    require_type(node, 0, TypeClass::kNumber);
    node.set_output(0, node.input(0));
  }

  Binarizer(Node /*node*/, Param param) : threshold_(param.threshold) {}

  void run(const Call& call) const {
    with_typed_rows(call, [&]<class T>(const Rows<T>& x) {
      std::transform(x.data(), x.data() + call.input(0).size(), call.output().data<T>(),
                     [&](T number) { return static_cast<double>(number) > threshold_ ? 1 : 0; });
    });
  }

 private:
  float threshold_;
};

class Imputer {
 public:
  struct Param {
    std::vector<float> imputed_floats;
    Integers imputed_integers;
    float replaced_float = 0;
    int64_t replaced_integer = 0;

    void fields(Fields& field) {
      field("imputed_value_floats", imputed_floats);
      field("imputed_value_int64s", imputed_integers);
      field("replaced_value_float", replaced_float);
      field("replaced_value_int64", replaced_integer);
    }
  };

  static void infer(ShapeContext& node) { Binarizer::infer(node); }

  Imputer(Node node, Param param) : param_(std::move(param)) {
    if (is_float(node.input(0).dtype())) {
      require(!param_.imputed_floats.empty(), "an input of floats needs imputed_value_floats");
    } else {
      require(!param_.imputed_integers.empty(), "an input of integers needs imputed_value_int64s");
    }
  }

  void run(const Call& call) const {
    with_typed_rows(call, [&]<class T>(const Rows<T>& x) {
      T* y = call.output().data<T>();
      for_each_row(call, x.count(), x.width(), [&](int64_t row) {
        if constexpr (std::is_floating_point_v<T>) {
          cpu::impute_row<T, float>(x[row], param_.replaced_float, param_.imputed_floats,
                                    y + row * x.width());
        } else {
          cpu::impute_row<T, int64_t>(x[row], param_.replaced_integer, param_.imputed_integers,
                                      y + row * x.width());
        }
      });
    });
  }

 private:
  Param param_;
};

class Normalizer {
 public:
  struct Param {
    std::string norm = "MAX";

    void fields(Fields& field) { field("norm", norm); }
  };

  static void infer(ShapeContext& node) {
    require_rank(node, 0, 1, 2);
    set_float_output(node);
  }

  Normalizer(Node /*node*/, const Param& param)
      : norm_(choice<cpu::FeatureNorm>("norm", param.norm, {"MAX", "L1", "L2"})) {}

  void run(const Call& call) const {
    const Rows<float> x(call);
    auto* y = call.output().data<float>();
    for_each_row(call, x.count(), x.width(),
                 [&](int64_t row) { cpu::normalize_row(norm_, x[row], y + row * x.width()); });
  }

 private:
  cpu::FeatureNorm norm_;
};

class Scaler {
 public:
  struct Param {
    std::vector<float> offset = {0};
    std::vector<float> scale = {1};

    void fields(Fields& field) {
      field("offset", offset);
      field("scale", scale);
    }
  };

  static void infer(ShapeContext& node) {
    require_rank(node, 0, 1, kUnbounded);
    set_float_output(node);

    const auto param = node.param<Param>();
    for (const int64_t length : {std::ssize(param.offset), std::ssize(param.scale)}) {
      require(length > 0, "offset and scale cannot be empty");
      node.require_broadcasts_to(length, node.input(0).dim(-1),
                                 "offset and scale must have one item, or one for each feature");
    }
  }

  Scaler(Node /*node*/, Param param) : param_(std::move(param)) {}

  void run(const Call& call) const {
    if (call.input(0).dtype() == DataType::kFloat64) {
      scale(call, Rows<double>(call));
    } else {
      scale(call, Rows<float>(call));
    }
  }

 private:
  template <class Real>
  void scale(const Call& call, const Rows<Real>& x) const {
    auto* y = call.output().data<float>();
    for_each_row(call, x.count(), x.width(), [&](int64_t row) {
      cpu::scale_row(x[row], param_.offset, param_.scale, y + row * x.width());
    });
  }

  Param param_;
};

REGISTER_ML_OPERATOR(ArrayFeatureExtractor).inputs(2).accepts({DataType::kString});
REGISTER_ML_OPERATOR(FeatureVectorizer).inputs(1, kUnbounded);
REGISTER_ML_OPERATOR(Binarizer);
REGISTER_ML_OPERATOR(Imputer);
REGISTER_ML_OPERATOR(Normalizer);
REGISTER_ML_OPERATOR(Scaler);

}  // namespace
}  // namespace mini_infer::onnx_ml
