#include "mini_infer/importers/onnx_parser.h"

#include <mini_infer_onnx.pb.h>

#include <cstring>
#include <set>

#include "host/core/error.h"
#include "host/importers/onnx_nodes.h"
#include "host/importers/onnx_tensors.h"
#include "host/importers/onnx_wire.h"

namespace mini_infer {
namespace {

using Attribute = onnx::AttributeProto;

// From this version on, an initializer that is also an input is only that input's default.
constexpr int64_t kIrWithDefaults = 4;

// What people take for a model, by its first bytes.
std::string_view guess_at(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    return ": it is a zip archive, such as a PyTorch checkpoint. Unpack it, or export it to ONNX";
  }
  if (bytes.starts_with("\x1f\x8b")) {
    return ": it is compressed with gzip. Unpack it";
  }
  if (bytes.substr(0, 16).find('<') != std::string_view::npos) {
    return ": it looks like a web page. Fetch the raw file instead";
  }
  return "";
}

onnx::ModelProto parse_model(const FileBytes& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) {
    refuse("is empty");
  }

  // Writers put ir_version first. Without it, a failure says nothing about where a model broke.
  const bool starts_like_model = bytes.front() == '\x08';
  const auto slim = capture([&] { return without_raw_data(bytes, OnnxMessage::kModel); });
  file.evict(bytes);

  onnx::ModelProto model;
  const bool parsed = slim.ok() && model.ParseFromString(slim.value());
  if (!starts_like_model && !(parsed && model.has_graph())) {
    refuse("is not an ONNX model{}", guess_at(bytes));
  }
  slim.status().check();
  if (!parsed) {
    refuse("is damaged, or is not an ONNX model");
  }

  if (!model.has_graph() || model.opset_import().empty()) {
    refuse("is truncated, or is not an ONNX model: it has no {}",
           model.has_graph() ? "opset" : "graph");
  }
  if (model.ir_version() > onnx::IR_VERSION) {
    log(LogLevel::kWarning, fmt::format("the model has IR version {}, and the newest known is {}",
                                        model.ir_version(), +onnx::IR_VERSION));
  }
  return model;
}

bool is_constant(const Node& node) {
  return node.domain.empty() && node.op_type == "Constant";
}

void require_tensor(const onnx::TypeProto& type) {
  if (type.value_case() != onnx::TypeProto::VALUE_NOT_SET && !type.has_tensor_type()) {
    const char* kind = type.has_sequence_type()   ? "sequences"
                       : type.has_optional_type() ? "optionals"
                       : type.has_map_type()      ? "maps"
                                                  : "sparse and opaque values";
    fail(StatusCode::kNotImplemented, "{} are not implemented", kind);
  }
}

Extent extent_of(const onnx::TensorShapeProto::Dimension& dim) {
  // Exporters write these for any size, with no promise that two of them are equal.
  static const std::set<std::string> kPlaceholders = {"?", "*", "-1", "None", "none", "null"};

  if (dim.has_dim_value() && dim.dim_value() >= 0) {
    return dim.dim_value();
  }
  return kPlaceholders.contains(dim.dim_param()) ? "" : dim.dim_param();
}

TensorInfo input_of(const onnx::ValueInfoProto& proto, std::optional<Constant> default_value) {
  require_tensor(proto.type());
  const auto& type = proto.type().tensor_type();

  TensorInfo input{.name = proto.name(), .dtype = data_type_of(type.elem_type())};
  if (type.has_shape()) {
    for (const auto& dim : type.shape().dim()) {
      input.shape.push_back(extent_of(dim));
    }
  } else if (default_value) {
    input.shape.resize(default_value->shape.size(), "");
  } else {
    fail(
        StatusCode::kNotImplemented,
        "inputs of unknown rank are not implemented: export it with a shape, whose sizes may vary");
  }
  input.default_value = std::move(default_value);
  return input;
}

template <class T>
Constant constant_of(Shape shape, const T* elements) {
  const Tensor tensor = Tensor::create(sdk::kDataTypeOf<T>, std::move(shape)).value();
  std::copy_n(elements, tensor.size(), tensor.elements<T>().begin());
  return Constant::of(tensor);
}

class GraphImporter {
 public:
  explicit GraphImporter(const OnnxSource& source)
      : model_(parse_model(source.file)), tensors_(source) {}

  Graph import() {
    const std::vector<FlatNode> nodes = flatten_nodes(model_);
    for (const FlatNode& flat : nodes) {
      used_.insert(flat.node.inputs.begin(), flat.node.inputs.end());
    }

    add_outputs();
    add_initializers();
    add_inputs();
    for (const FlatNode& flat : nodes) {
      about(fmt::format("node '{}' ({})", flat.node.name, flat.node.op_type),
            [&] { add_node(flat); });
    }
    return std::move(graph_);
  }

 private:
  static void about(const std::string& subject, const std::function<void()>& body) {
    with_context([&] { return subject; }, body);
  }

  void add_outputs() {
    for (const auto& output : model_.graph().output()) {
      about(fmt::format("output '{}'", output.name()), [&] { require_tensor(output.type()); });
      graph_.outputs.push_back(output.name());
      used_.insert(output.name());
    }
  }

  void add_constant(const std::string& name, Constant constant) {
    if (!graph_.constants.emplace(name, std::move(constant)).second) {
      refuse("the value '{}' is defined twice", name);
    }
  }

  void add_initializers() {
    for (const auto& input : model_.graph().input()) {
      used_.insert(input.name());
    }

    // One that nothing reads may be of any type.
    const auto add = [&](const std::string& name, const auto& proto) {
      if (used_.contains(name)) {
        about(fmt::format("initializer '{}'", name),
              [&] { add_constant(name, tensors_.constant(proto)); });
      }
    };
    for (const auto& proto : model_.graph().initializer()) {
      add(proto.name(), proto);
    }
    for (const auto& proto : model_.graph().sparse_initializer()) {
      add(proto.values().name(), proto);
    }
  }

  void add_inputs() {
    for (const auto& proto : model_.graph().input()) {
      std::optional<Constant> default_value;
      if (graph_.constants.contains(proto.name())) {
        if (model_.ir_version() < kIrWithDefaults) {
          continue;
        }
        default_value = std::move(graph_.constants.extract(proto.name()).mapped());
      }

      about(fmt::format("input '{}'", proto.name()),
            [&] { graph_.inputs.push_back(input_of(proto, default_value)); });
    }
  }

  void add_node(const FlatNode& flat) {
    if (is_constant(flat.node)) {
      if (flat.attributes.size() != 1 || flat.node.outputs.size() != 1) {
        refuse("needs exactly one value and one output");
      }
      add_constant(flat.node.outputs.front(), value_of(*flat.attributes.begin()->second));
      return;
    }

    Node node = flat.node;
    for (const auto& entry : flat.attributes) {
      about(fmt::format("attribute '{}'", entry.first),
            [&] { node.fields[entry.first] = field_of(*entry.second); });
    }
    graph_.nodes.push_back(std::move(node));
  }

  Constant value_of(const Attribute& attribute) {
    const int64_t integer = attribute.i();
    const float real = attribute.f();

    switch (attribute.type()) {
      case Attribute::TENSOR:
        return tensors_.constant(attribute.t());
      case Attribute::SPARSE_TENSOR:
        return tensors_.constant(attribute.sparse_tensor());
      case Attribute::INT:
        return constant_of({}, &integer);
      case Attribute::FLOAT:
        return constant_of({}, &real);
      case Attribute::INTS:
        return constant_of({attribute.ints_size()}, attribute.ints().data());
      case Attribute::FLOATS:
        return constant_of({attribute.floats_size()}, attribute.floats().data());
      default:
        fail(StatusCode::kNotImplemented, "constants of type {} are not implemented",
             Attribute::AttributeType_Name(attribute.type()));
    }
  }

  Field field_of(const Attribute& attribute) {
    switch (attribute.type()) {
      case Attribute::INT:
        return attribute.i();
      case Attribute::FLOAT:
        return attribute.f();
      case Attribute::STRING:
        return attribute.s();
      case Attribute::INTS:
        return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
      case Attribute::FLOATS:
        return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
      case Attribute::STRINGS:
        return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
      case Attribute::TENSOR:
      case Attribute::SPARSE_TENSOR:
        return value_of(attribute).load().value();
      case Attribute::GRAPH:
      case Attribute::GRAPHS:
        fail(StatusCode::kNotImplemented, "subgraphs are not implemented");
      case Attribute::UNDEFINED:
        refuse("has no type");
      default:
        fail(StatusCode::kNotImplemented, "attributes of type {} are not implemented",
             Attribute::AttributeType_Name(attribute.type()));
    }
  }

  onnx::ModelProto model_;
  OnnxTensors tensors_;
  std::set<std::string> used_;
  Graph graph_;
};

Result<Graph> reading(const std::string& subject, const std::function<Graph()>& body) {
  return capture([&] { return with_context([&] { return subject; }, body); });
}

}  // namespace

Result<Graph> OnnxParser::parse_file(const std::string& path) {
  return reading(path, [&] { return GraphImporter(OnnxSource::open(path)).import(); });
}

Result<Graph> OnnxParser::parse_bytes(std::string bytes, const std::string& data_folder) {
  return reading("the model", [&] {
    return GraphImporter({FileBytes::hold(std::move(bytes)), data_folder}).import();
  });
}

Result<Graph> OnnxParser::outline_file(const std::string& path) {
  return reading(path, [&] {
    const onnx::ModelProto model = parse_model(FileBytes::map(path));

    Graph outline;
    for (FlatNode& flat : flatten_nodes(model)) {
      if (!is_constant(flat.node)) {
        outline.nodes.push_back(std::move(flat.node));
      }
    }
    return outline;
  });
}

}  // namespace mini_infer
