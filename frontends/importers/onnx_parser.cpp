#include "mini_infer/importers/onnx_parser.h"

#include <mini_infer_onnx.pb.h>

#include <cstring>
#include <set>

#include "frontends/importers/onnx_nodes.h"
#include "frontends/importers/onnx_tensors.h"
#include "frontends/importers/onnx_wire.h"
#include "host/core/error.h"
#include "host/graph/field.h"

namespace mini_infer {
namespace {

using Attribute = onnx::AttributeProto;

// From this version on, an initializer that is also an input is only that input's default.
constexpr int64_t kIrWithDefaults = 4;

// Of ONNX's own domain: the last that the stock packs were written against.
constexpr int64_t kNewestOpset = 29;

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

onnx::ModelProto parse_model(const InputFile& file) {
  const std::string bytes = file.head(16);
  if (bytes.empty()) {
    refuse("is empty");
  }

  // Writers put ir_version first. Without it, a failure says nothing about where a model broke.
  const bool starts_like_model = bytes.front() == '\x08';
  const auto slim = capture([&] { return without_raw_data(file, OnnxMessage::kModel); });
  file.require_unchanged();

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
  for (const auto& opset : model.opset_import()) {
    if (domain_of(opset.domain()).empty() && opset.version() > kNewestOpset) {
      log(LogLevel::kWarning,
          fmt::format("the model has opset {0}, and the newest known is {1}. Operators that have "
                      "changed since may give wrong answers: export it with opset {1} or older",
                      opset.version(), kNewestOpset));
    }
  }
  return model;
}

bool is_constant(const Node& node) {
  return node.domain.empty() && node.op_type == "Constant";
}

Extent declared_extent(const onnx::TensorShapeProto::Dimension& dim) {
  if (dim.has_dim_value() && dim.dim_value() >= 0) {
    return dim.dim_value();
  }
  return dim.dim_param();
}

Extent extent_of(const onnx::TensorShapeProto::Dimension& dim) {
  // Exporters write these for any size, with no promise that two of them are equal.
  constexpr std::string_view kPlaceholders[] = {"?", "*", "-1", "None", "none", "null"};

  return std::ranges::count(kPlaceholders, dim.dim_param()) > 0 ? Extent("") : declared_extent(dim);
}

TensorInfo map_info(const std::string& name, const onnx::TypeProto::Map& map, bool is_sequence) {
  const DataType keys = data_type_of(map.key_type());
  if ((keys != DataType::kInt64 && keys != DataType::kString) ||
      !map.value_type().has_tensor_type()) {
    fail(StatusCode::kNotImplemented, "only maps from int64 or strings to scalars are implemented");
  }
  return {.name = name,
          .dtype = data_type_of(map.value_type().tensor_type().elem_type()),
          .shape = std::vector<Extent>(is_sequence ? 2 : 1, ""),
          .kind = keys == DataType::kString ? ValueKind::kStringMap : ValueKind::kInt64Map};
}

// A value of no declared type counts as a tensor.
TensorInfo info_of(const std::string& name, const onnx::TypeProto& declared) {
  const bool is_optional = declared.has_optional_type();
  const auto& held = is_optional ? declared.optional_type().elem_type() : declared;
  const bool is_sequence = held.has_sequence_type();
  const auto& item = is_sequence ? held.sequence_type().elem_type() : held;

  if (item.has_map_type() && !is_optional) {
    return map_info(name, item.map_type(), is_sequence);
  }
  if (item.value_case() != onnx::TypeProto::VALUE_NOT_SET && !item.has_tensor_type()) {
    fail(StatusCode::kNotImplemented,
         "sparse values and containers of containers are not implemented");
  }

  const auto& tensor = item.tensor_type();
  TensorInfo info{.name = name, .has_rank = tensor.has_shape()};
  if (is_sequence) {
    info.kind = is_optional ? ValueKind::kOptionalSequence : ValueKind::kSequence;
  } else if (is_optional) {
    info.kind = ValueKind::kOptional;
  }
  if (tensor.elem_type() != onnx::TensorProto::UNDEFINED) {
    info.dtype = data_type_of(tensor.elem_type());
  }
  for (const auto& dim : tensor.shape().dim()) {
    info.shape.push_back(extent_of(dim));
  }
  return info;
}

TensorInfo input_of(const onnx::ValueInfoProto& proto, std::optional<Constant> default_value) {
  TensorInfo input = info_of(proto.name(), proto.type());
  if (input.dtype == DataType::kUndefined) {
    refuse("has no element type");
  }

  // Exporters declare one item's shape for a sequence whose items differ, even in rank.
  if (input.kind == ValueKind::kSequence || input.kind == ValueKind::kOptionalSequence) {
    input.has_rank = false;
    input.shape.clear();
  }
  if (!input.has_rank && default_value) {
    input.has_rank = true;
    input.shape.resize(default_value->shape.size(), "");
  }
  input.default_value = std::move(default_value);
  return input;
}

ModelInfo model_info_of(const onnx::ModelProto& model) {
  ModelInfo info{.producer = model.producer_name(),
                 .domain = model.domain(),
                 .description = model.doc_string(),
                 .graph_name = model.graph().name(),
                 .graph_description = model.graph().doc_string(),
                 .version = model.model_version()};
  for (const auto& entry : model.metadata_props()) {
    info.metadata[entry.key()] = entry.value();
  }
  return info;
}

DeclaredShapes declared_shapes_of(const onnx::GraphProto& graph) {
  DeclaredShapes shapes;
  for (const auto* values : {&graph.output(), &graph.input()}) {
    for (const auto& value : *values) {
      std::vector<Extent>& shape = shapes[value.name()] = {};
      for (const auto& dim : value.type().tensor_type().shape().dim()) {
        shape.push_back(declared_extent(dim));
      }
    }
  }
  return shapes;
}

template <class T>
Constant constant_of(Shape shape, const T* elements) {
  const Tensor tensor = Tensor::create(sdk::kDataTypeOf<T>, std::move(shape)).value();
  std::copy_n(elements, tensor.size(), tensor.elements<T>().begin());
  return Constant::of(tensor);
}

void add_constant(Graph& graph, const std::string& name, Constant constant) {
  if (!graph.constants.emplace(name, std::move(constant)).second) {
    refuse("the value '{}' is defined twice", name);
  }
}

bool are_equal(const Constant& a, const Constant& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) {
    return false;
  }
  const Tensor first = a.load().value();
  return std::memcmp(first.data(), b.load().value().data(), first.bytes()) == 0;
}

// Tools that merge graphs list some twice. ONNX's evaluator and ONNX Runtime both take the last.
void add_initializer(Graph& graph, const std::string& name, const Constant& constant) {
  const auto earlier = graph.constants.find(name);
  if (earlier != graph.constants.end() && !are_equal(earlier->second, constant)) {
    log(LogLevel::kWarning,
        fmt::format("the initializer '{}' is listed with different values: the last counts", name));
  }
  graph.constants[name] = constant;
}

class ModelImporter {
 public:
  explicit ModelImporter(const OnnxSource& source)
      : model_(parse_model(source.file)), tensors_(source) {}

  Graph import(DeclaredShapes& shapes) {
    const FlatGraph main = flatten(model_);
    note_uses(main);

    Graph graph = import_graph(main);
    add_inputs(graph);
    graph.info = model_info_of(model_);
    shapes = declared_shapes_of(model_.graph());
    return graph;
  }

 private:
  static void about(const std::string& subject, const std::function<void()>& body) {
    with_context([&] { return subject; }, body);
  }

  void note_uses(const FlatGraph& flat) {
    for (const auto& input : flat.proto->input()) {
      used_.insert(flat.name_of(input.name()));
    }
    for (const auto& output : flat.proto->output()) {
      used_.insert(flat.name_of(output.name()));
    }
    for (const FlatNode& call : flat.calls) {
      used_.insert(call.node.inputs.begin(), call.node.inputs.end());
    }
    for (const FlatNode& node : flat.nodes) {
      used_.insert(node.node.inputs.begin(), node.node.inputs.end());
      for (const auto& body : node.bodies) {
        note_uses(*body.second);
      }
    }
  }

  // All but the inputs.
  Graph import_graph(const FlatGraph& flat) {
    Graph graph;
    for (const auto& output : flat.proto->output()) {
      const std::string& name = graph.outputs.emplace_back(flat.name_of(output.name()));
      about(fmt::format("output '{}'", name),
            [&] { graph.declared_outputs.push_back(info_of(name, output.type())); });
    }

    add_initializers(flat, graph);
    for (const FlatNode& node : flat.nodes) {
      about(fmt::format("node '{}' ({})", node.node.name, node.node.op_type),
            [&] { add_node(node, graph); });
    }
    for (const FlatNode& call : flat.calls) {
      graph.calls.push_back(import_call(call));
    }
    return graph;
  }

  Graph import_body(const FlatGraph& flat) {
    Graph body = import_graph(flat);
    for (const auto& input : flat.proto->input()) {
      if (const std::string& name = flat.name_of(input.name()); !body.constants.contains(name)) {
        about(fmt::format("input '{}'", name),
              [&] { body.inputs.push_back(info_of(name, input.type())); });
      }
    }
    return body;
  }

  void add_initializers(const FlatGraph& flat, Graph& graph) {
    // One that nothing reads may be of any type.
    const auto add = [&](const std::string& name, const auto& proto) {
      if (used_.contains(name)) {
        about(fmt::format("initializer '{}'", name),
              [&] { add_initializer(graph, name, tensors_.constant(proto)); });
      }
    };
    for (const auto& proto : flat.proto->initializer()) {
      add(flat.name_of(proto.name()), proto);
    }
    for (const auto& proto : flat.proto->sparse_initializer()) {
      add(flat.name_of(proto.values().name()), proto);
    }
  }

  void add_inputs(Graph& graph) const {
    for (const auto& proto : model_.graph().input()) {
      std::optional<Constant> default_value;
      if (graph.constants.contains(proto.name())) {
        if (model_.ir_version() < kIrWithDefaults) {
          continue;
        }
        default_value = std::move(graph.constants.extract(proto.name()).mapped());
      }

      about(fmt::format("input '{}'", proto.name()),
            [&] { graph.inputs.push_back(input_of(proto, default_value)); });
    }
  }

  void add_node(const FlatNode& flat, Graph& graph) {
    if (is_constant(flat.node)) {
      if (flat.attributes.size() != 1 || flat.node.outputs.size() != 1) {
        refuse("needs exactly one value and one output");
      }
      add_constant(graph, flat.node.outputs.front(), value_of(*flat.attributes.begin()->second));
      return;
    }

    Node node = flat.node;
    for (const auto& entry : flat.attributes) {
      const Status status = capture([&] {
        about(fmt::format("attribute '{}'", entry.first),
              [&] { node.fields[entry.first] = field_of(*entry.second); });
      });
      if (!is_tool_note(entry.first)) {
        status.check();
      }
    }
    for (const auto& entry : flat.bodies) {
      about(entry.first, [&] {
        node.bodies[entry.first] = std::make_shared<Graph>(import_body(*entry.second));
      });
    }
    graph.nodes.push_back(std::move(node));
  }

  // With an attribute that no field can hold, it loses its operator's name: no pack could run it.
  Node import_call(const FlatNode& flat) {
    Node call = flat.node;
    const Status status = capture([&] {
      for (const auto& [name, attribute] : flat.attributes) {
        call.fields[name] = field_of(*attribute);
      }
    });
    return status.ok() ? call : Node{.caller = call.caller};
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
        return value_of(attribute).load().value();
      case Attribute::TYPE_PROTO: {
        // A field holds no type, so one becomes a pair: its kind and its elements' type.
        const TensorInfo info = info_of("", attribute.tp());
        return std::vector{static_cast<int64_t>(info.kind), static_cast<int64_t>(info.dtype)};
      }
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
};

void add_outline(const FlatGraph& flat, Graph& outline) {
  for (const FlatNode& node : flat.nodes) {
    if (!is_constant(node.node) && node.bodies.empty()) {
      outline.nodes.emplace_back(node.node).caller.reset();
    }
    for (const auto& body : node.bodies) {
      add_outline(*body.second, outline);
    }
  }
}

Result<Graph> reading(const std::string& subject, const std::function<Graph()>& body) {
  return capture([&] { return with_context([&] { return subject; }, body); });
}

}  // namespace

Result<Graph> OnnxParser::parse_file(const std::string& path) {
  DeclaredShapes unused;
  return parse_file(path, unused);
}

Result<Graph> OnnxParser::parse_file(const std::string& path, DeclaredShapes& shapes) {
  return reading(path, [&] { return ModelImporter(OnnxSource::open(path)).import(shapes); });
}

Result<Graph> OnnxParser::parse_bytes(std::string bytes, const std::string& data_folder) {
  DeclaredShapes unused;
  return parse_bytes(std::move(bytes), data_folder, unused);
}

Result<Graph> OnnxParser::parse_bytes(std::string bytes, const std::string& data_folder,
                                      DeclaredShapes& shapes) {
  return reading("the model", [&] {
    return ModelImporter({InputFile::hold(std::move(bytes)), data_folder}).import(shapes);
  });
}

Result<Graph> OnnxParser::outline_file(const std::string& path) {
  return reading(path, [&] {
    const onnx::ModelProto model = parse_model(open_file(path));

    Graph outline;
    add_outline(flatten(model), outline);
    return outline;
  });
}

}  // namespace mini_infer
