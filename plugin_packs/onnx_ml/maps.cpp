// The operators that take or give maps.
#include <map>

#include "mini_infer/sdk/containers.h"
#include "mini_infer/sdk/strings.h"
#include "plugin_packs/common/cpu/number_text.h"
#include "plugin_packs/onnx_ml/lists.h"

namespace mini_infer::onnx_ml {
namespace {

enum MapItem { kKeys, kValues };

mi_kind map_kind(DataType keys) {
  return keys == DataType::kString ? MI_KIND_STRING_MAP : MI_KIND_INT64_MAP;
}

void require_map(Node node, DataType keys) {
  const Value input = node.input(0);
  require(kind_of(input) == map_kind(keys) && item_rank(input) == 1, "its input '", input.name(),
          "' must be one map, whose keys are ", keys);
  require(!is_16_bit_float(input.dtype()), "a map of ", input.dtype(), " is not supported");
}

// The place of each key, in the keys' order. Of two equal keys the last counts.
template <class Key>
Integers sorted_positions(const std::vector<Key>& keys) {
  std::map<Key, int64_t> sorted;
  for (size_t position = 0; position < keys.size(); ++position) {
    sorted[keys[position]] = static_cast<int64_t>(position);
  }

  Integers positions;
  for (const auto& [key, position] : sorted) {
    positions.push_back(position);
  }
  return positions;
}

// The keys come sorted, since programs that read ONNX Runtime's dicts in order rely on that.
class ZipMap {
 public:
  using Param = ClassLabelsParam<true>;
  static constexpr bool kHasMaps = true;

  static void infer(ShapeContext& node) {
    const TensorField labels = node.param<Param>().list();
    const Value x = node.input(0);
    require(kind_of(x) == MI_KIND_TENSOR && x.dtype() == DataType::kFloat32,
            "its input must be a tensor of float32");
    require_rank(node, 0, 1, 2);
    node.require(x.dim(-1) == labels.tensor().size(), "the input must have a score for each label");
    set_container(node, 0, map_kind(labels.tensor().dtype()), DataType::kFloat32, 2);
  }

  ZipMap(Node /*node*/, const Param& param)
      : labels_(param.list()),
        columns_(param.strings.empty() ? sorted_positions(param.integers)
                                       : sorted_positions(param.strings)) {}

  void run(const Call& call) const {
    const Rows<float> x(call);
    x.require_width(labels_.tensor().size());

    const Containers maps(call);
    pick(labels_.tensor(), columns_, maps.append_new(0, {std::ssize(columns_)}));

    auto* values = maps.append_new(0, {x.count(), std::ssize(columns_)}).data<float>();
    for (int64_t row = 0; row < x.count(); ++row) {
      for (const int64_t column : columns_) {
        *values++ = x[row][column];
      }
    }
  }

 private:
  TensorField labels_;
  Integers columns_;
};

class DictVectorizer {
 public:
  static constexpr bool kHasMaps = true;

  struct Param {
    Integers int64_vocabulary;
    Strings string_vocabulary;

    void fields(Fields& field) {
      field("int64_vocabulary", int64_vocabulary);
      field("string_vocabulary", string_vocabulary);
    }

    TensorField vocabulary() const {
      return sole_list("int64_vocabulary and string_vocabulary",
                       {list_of(int64_vocabulary), list_of(string_vocabulary)});
    }
  };

  static void infer(ShapeContext& node) {
    const TensorField vocabulary = node.param<Param>().vocabulary();
    require_map(node, vocabulary.tensor().dtype());
    node.set_output(0, node.input(0).dtype(), {1, vocabulary.tensor().size()});
  }

  DictVectorizer(Node /*node*/, const Param& param) : vocabulary_(param.vocabulary()) {}

  void run(const Call& call) const {
    const Containers maps(call);
    const Lookup given(maps.item(0, kKeys), Lookup::Repeated::kLast);
    pick(maps.item(0, kValues), given.find(vocabulary_.tensor()), call.output(), zero_);
  }

 private:
  TensorField vocabulary_;
  TensorField zero_ = list_of(Integers{0});  // Its bits are also 0.0, and the empty string.
};

class CastMap {
 public:
  static constexpr bool kHasMaps = true;

  struct Param {
    std::string cast_to = "TO_FLOAT";
    std::string map_form = "DENSE";
    int64_t max_map = 1;

    void fields(Fields& field) {
      field("cast_to", cast_to);
      field("map_form", map_form);
      field("max_map", max_map);
    }

    bool is_sparse() const { return choice("map_form", map_form, {"DENSE", "SPARSE"}) == 1; }
  };

  static void infer(ShapeContext& node) {
    using enum DataType;
    constexpr std::array kTypes = {kFloat32, kString, kInt64};

    const auto param = node.param<Param>();
    const DataType from = node.input(0).dtype();
    require_map(node, kInt64);
    require(from == kFloat32 || from == kString, "the map holds ", from,
            ", but must hold float32 or strings");
    require(!param.is_sparse() || param.max_map > 0, "max_map must be positive");

    node.set_output(0,
                    kTypes[choice("cast_to", param.cast_to, {"TO_FLOAT", "TO_STRING", "TO_INT64"})],
                    {1, param.is_sparse() ? param.max_map : node.late_dim()});
  }

  CastMap(Node /*node*/, const Param& param) : is_sparse_(param.is_sparse()) {}

  // A dense result has the values in the order of their keys. In a sparse one, a key is a position.
  void run(const Call& call) const {
    const Containers maps(call);
    const Integers keys = maps.item(0, kKeys).to_vector<int64_t>();
    const Integers order = sorted_positions(keys);
    const Tensor values = maps.item(0, kValues);
    const OutputTensor y =
        is_sparse_ ? call.output() : call.allocate_output(0, {1, std::ssize(order)});

    if (y.dtype() == DataType::kString) {
      std::fill_n(y.data<String>(), y.size(), make_string(call, kPadding));
    } else {
      fill(call, y, {});
    }
    for (int64_t index = 0; index < std::ssize(order); ++index) {
      const int64_t place = is_sparse_ ? keys[order[index]] : index;
      require(place >= 0, "the key ", place, " is negative");
      if (place < y.size()) {
        cast(call, values, order[index], place);
      }
    }
  }

 private:
  static constexpr std::string_view kPadding = "0.f";

  static void cast(const Call& call, const Tensor& values, int64_t from, int64_t to) {
    const OutputTensor y = call.output();
    if (values.dtype() == y.dtype()) {
      copy_elements(y.dtype(), values.raw(), from, y.raw(), to, 1);
    } else if (y.dtype() == DataType::kString) {
      y.data<String>()[to] = make_string(call, std::to_string(values.data<float>()[from]));
    } else if (y.dtype() == DataType::kFloat32) {
      y.data<float>()[to] = static_cast<float>(parse_float(values.data<String>()[from].view()));
    } else if (values.dtype() == DataType::kString) {
      y.data<int64_t>()[to] = parse_integer(values.data<String>()[from].view());
    } else {
      cpu::cast_kernel(ScalarType::kFloat32, ScalarType::kInt64)(y.data<int64_t>() + to, 1,
                                                                 values.data<float>() + from);
    }
  }

  bool is_sparse_;
};

REGISTER_ML_OPERATOR(ZipMap).containers().accepts({DataType::kMap, DataType::kString});
REGISTER_ML_OPERATOR(DictVectorizer).containers().accepts({DataType::kMap, DataType::kString});
REGISTER_ML_OPERATOR(CastMap).containers().accepts({DataType::kMap, DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ml
