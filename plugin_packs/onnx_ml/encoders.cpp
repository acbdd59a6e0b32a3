// The operators that look each element up in a list.
#include <numeric>

#include "plugin_packs/onnx_ml/lists.h"

namespace mini_infer::onnx_ml {
namespace {

void require_key_type(Node node, const TensorField& keys) {
  require(node.input(0).dtype() == keys.tensor().dtype(), "the input is ", node.input(0).dtype(),
          ", but the keys are ", keys.tensor().dtype());
}

// The value for each key, and for any other.
struct Mapping {
  TensorField keys;
  TensorField values;
  TensorField fallback;
  Lookup::Repeated repeated = Lookup::Repeated::kFirst;
};

struct DefaultsParam {
  int64_t default_int64 = -1;
  std::string default_string = "_Unused";

  void fields(Fields& field) {
    field("default_int64", default_int64);
    field("default_string", default_string);
  }

  // The input's type decides which way it goes.
  Mapping between(Node node, const Strings& strings, const Integers& integers) const {
    constexpr auto kLast = Lookup::Repeated::kLast;
    if (node.input(0).dtype() == DataType::kString) {
      return {list_of(strings), list_of(integers), list_of(Integers{default_int64}), kLast};
    }
    return {list_of(integers), list_of(strings), list_of(Strings{default_string}), kLast};
  }
};

struct CategoryMapperParam : DefaultsParam {
  Strings cats_strings;
  Integers cats_int64s;

  void fields(Fields& field) {
    DefaultsParam::fields(field);
    field("cats_strings", cats_strings);
    field("cats_int64s", cats_int64s);
  }

  Mapping mapping(Node node) const { return between(node, cats_strings, cats_int64s); }
};

// In version 1 a string stands for its position.
struct ClassEncoderParam : DefaultsParam {
  Strings classes_strings;

  void fields(Fields& field) {
    DefaultsParam::fields(field);
    field("classes_strings", classes_strings);
  }

  Mapping mapping(Node node) const {
    Integers positions(classes_strings.size());
    std::iota(positions.begin(), positions.end(), 0);
    return between(node, classes_strings, positions);
  }
};

struct LabelEncoderParam : DefaultsParam {
  Strings keys_strings, values_strings;
  Integers keys_int64s, values_int64s;
  std::vector<float> keys_floats, values_floats;
  TensorField keys_tensor, values_tensor, default_tensor;
  float default_float = -0.0F;

  void fields(Fields& field) {
    DefaultsParam::fields(field);
    field("keys_strings", keys_strings);
    field("keys_int64s", keys_int64s);
    field("keys_floats", keys_floats);
    field("keys_tensor", keys_tensor);
    field("values_strings", values_strings);
    field("values_int64s", values_int64s);
    field("values_floats", values_floats);
    field("values_tensor", values_tensor);
    field("default_float", default_float);
    field("default_tensor", default_tensor);
  }

  Mapping mapping(Node /*node*/) const {
    const TensorField keys =
        sole_list("keys_strings, keys_int64s, keys_floats and keys_tensor",
                  {list_of(keys_strings), list_of(keys_int64s), list_of(keys_floats), keys_tensor});
    const TensorField values = sole_list(
        "values_strings, values_int64s, values_floats and values_tensor",
        {list_of(values_strings), list_of(values_int64s), list_of(values_floats), values_tensor});
    return {keys, values, default_tensor ? default_tensor : fallback(values.tensor().dtype())};
  }

  TensorField fallback(DataType dtype) const {
    if (dtype == DataType::kString) {
      return list_of(Strings{default_string});
    }
    return cast_list(
        is_float(dtype) ? list_of(std::vector{default_float}) : list_of(Integers{default_int64}),
        dtype);
  }

  static TensorField cast_list(const TensorField& one, DataType dtype) {
    Element element = Element::of(one.tensor(), scalar_type(dtype));
    return TensorField(
        {sizeof(mi_tensor), static_cast<mi_dtype>(dtype), 0, nullptr, nullptr, kLinear, &element});
  }
};

template <class MappingParam>
class Mapper {
 public:
  using Param = MappingParam;

  static void infer(ShapeContext& node) {
    const Mapping mapping = node.param<Param>().mapping(node);
    const Tensor values = mapping.values.tensor();
    const Tensor fallback = mapping.fallback.tensor();

    require_key_type(node, mapping.keys);
    require(!is_16_bit_float(node.input(0).dtype()) && !is_16_bit_float(values.dtype()),
            "keys and values cannot be 16-bit floats");
    require_length("the list of values", values.size(), mapping.keys.tensor().size(), "key");
    require(fallback.dtype() == values.dtype() && fallback.size() == 1,
            "default_tensor must be one element of ", values.dtype());
    node.set_output(0, values.dtype(), node.input(0).shape());
  }

  Mapper(Node node, const Param& param)
      : mapping_(param.mapping(node)), lookup_(mapping_.keys.tensor(), mapping_.repeated) {}

  void run(const Call& call) const {
    pick(mapping_.values.tensor(), lookup_.find(call.input(0)), call.output(), mapping_.fallback);
  }

 private:
  Mapping mapping_;
  Lookup lookup_;
};

class OneHotEncoder {
 public:
  struct Param {
    Integers cats_int64s;
    Strings cats_strings;
    bool zeros = true;

    void fields(Fields& field) {
      field("cats_int64s", cats_int64s);
      field("cats_strings", cats_strings);
      field("zeros", zeros);
    }

    TensorField categories() const {
      return sole_list("cats_int64s and cats_strings",
                       {list_of(cats_int64s), list_of(cats_strings)});
    }
  };

  static void infer(ShapeContext& node) {
    const TensorField categories = node.param<Param>().categories();
    if (categories.tensor().dtype() == DataType::kString) {
      require_key_type(node, categories);
    } else {
      require_type(node, 0, TypeClass::kNumber);
    }

    Shape shape = node.input(0).shape();
    shape.emplace_back(categories.tensor().size());
    node.set_output(0, DataType::kFloat32, shape);
  }

  OneHotEncoder(Node /*node*/, const Param& param)
      : categories_(param.categories()),
        lookup_(categories_.tensor(), Lookup::Repeated::kLast),
        allows_unknown_(param.zeros) {}

  void run(const Call& call) const {
    const Tensor x = call.input(0);
    const Integers positions = is_float(x.dtype()) ? find_whole_parts(x) : lookup_.find(x);
    const OutputTensor y = call.output();
    const int64_t width = y.dim(-1);
    auto* rows = y.data<float>();

    fill(call, y, {});
    for (size_t index = 0; index < positions.size(); ++index) {
      if (positions[index] != Lookup::kNotFound) {
        rows[index * width + positions[index]] = 1;
      } else if (!allows_unknown_) {
        fail(MI_INVALID_ARGUMENT, "element ", index, " of the input, '", text_of(x, index),
             "', is not among the categories");
      }
    }
  }

 private:
  Integers find_whole_parts(const Tensor& x) const {
    Integers positions;
    for (const double number : x.to_vector<double>()) {
      const bool fits = std::abs(number) < 0x1p63;
      positions.push_back(fits ? lookup_.find(static_cast<int64_t>(number)) : Lookup::kNotFound);
    }
    return positions;
  }

  static std::string text_of(const Tensor& x, size_t index) {
    if (x.dtype() == DataType::kString) {
      return std::string(x.data<String>()[index].view());
    }
    return is_float(x.dtype()) ? concat(x.to_vector<double>()[index])
                               : concat(x.to_vector<int64_t>()[index]);
  }

  TensorField categories_;
  Lookup lookup_;
  bool allows_unknown_;
};

REGISTER_SHARED_OPERATOR(Mapper<CategoryMapperParam>, kDomain, "CategoryMapper")
    .accepts({DataType::kString});
REGISTER_SHARED_OPERATOR(Mapper<ClassEncoderParam>, kDomain, "LabelEncoder")
    .versions(1, 1)
    .accepts({DataType::kString});
REGISTER_SHARED_OPERATOR(Mapper<LabelEncoderParam>, kDomain, "LabelEncoder")
    .versions(2)
    .accepts({DataType::kString});
REGISTER_ML_OPERATOR(OneHotEncoder).accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ml
