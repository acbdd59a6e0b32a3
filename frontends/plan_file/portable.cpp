#include "frontends/plan_file/portable.h"

#include <array>

#include "host/core/error.h"

namespace mini_infer {
namespace {

constexpr std::array kInfoTexts = {&ModelInfo::producer, &ModelInfo::domain,
                                   &ModelInfo::description, &ModelInfo::graph_name,
                                   &ModelInfo::graph_description};

saved::Field write_field(const std::string& name, const Field& value, ArchiveWriter& archive) {
  saved::Field field;
  field.set_name(name);
  field.set_type(static_cast<int>(value.index()) + MI_FIELD_INT);

  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, int64_t>) {
          field.add_ints(held);
        } else if constexpr (std::is_same_v<T, float>) {
          field.add_floats(held);
        } else if constexpr (std::is_same_v<T, std::string>) {
          field.add_strings(held);
        } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
          assign(field.mutable_ints(), held);
        } else if constexpr (std::is_same_v<T, std::vector<float>>) {
          assign(field.mutable_floats(), held);
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          assign(field.mutable_strings(), held);
        } else {
          *field.mutable_tensor() = write_constant(Constant::of(held), archive);
        }
      },
      value);
  return field;
}

Field read_saved_field(const saved::Field& field, const ArchiveReader& archive) {
  switch (field.type()) {
    case MI_FIELD_INT:
      return list_of<int64_t>(field.ints()).at(0);
    case MI_FIELD_FLOAT:
      return list_of<float>(field.floats()).at(0);
    case MI_FIELD_STRING:
      return list_of<std::string>(field.strings()).at(0);
    case MI_FIELD_INTS:
      return list_of<int64_t>(field.ints());
    case MI_FIELD_FLOATS:
      return list_of<float>(field.floats());
    case MI_FIELD_STRINGS:
      return list_of<std::string>(field.strings());
    default:
      return read_constant(field.tensor(), archive).load().value();
  }
}

saved::TensorInfo write_info(const TensorInfo& info, ArchiveWriter& archive) {
  saved::TensorInfo written;
  written.set_name(info.name);
  written.set_dtype(static_cast<int>(info.dtype));
  written.set_kind(static_cast<int>(info.kind));
  written.set_has_rank(info.has_rank);

  for (const Extent& extent : info.shape) {
    const auto* name = std::get_if<std::string>(&extent);
    written.add_sizes(name != nullptr ? -1 : std::get<int64_t>(extent));
    if (name != nullptr) {
      written.add_size_names(*name);
    }
  }
  if (info.default_value) {
    *written.mutable_default_value() = write_constant(*info.default_value, archive);
  }
  return written;
}

TensorInfo read_info(const saved::TensorInfo& written, const ArchiveReader& archive) {
  TensorInfo info{.name = written.name(),
                  .dtype = static_cast<DataType>(written.dtype()),
                  .kind = checked_enum(written.kind(), ValueKind::kStringMap),
                  .has_rank = written.has_rank()};

  const auto names = list_of<std::string>(written.size_names());
  size_t next_name = 0;
  for (const int64_t size : written.sizes()) {
    info.shape.push_back(size == -1 ? Extent(names.at(next_name++)) : Extent(size));
  }
  if (written.has_default_value()) {
    info.default_value = read_constant(written.default_value(), archive);
  }
  return info;
}

saved::Section write_elements(const Tensor& tensor, ArchiveWriter& archive) {
  if (tensor.dtype() != DataType::kString) {
    return archive.add(tensor.storage(), tensor.bytes());
  }

  saved::Strings strings;
  for (const String string : tensor.elements<const String>()) {
    strings.add_elements(std::string(string.view()));
  }
  return archive.add(strings.SerializeAsString());
}

Tensor read_strings(const saved::Section& section, const Shape& shape,
                    const ArchiveReader& archive) {
  saved::Strings strings;
  archive.read(section, strings);
  return Tensor::of_strings(shape, {strings.elements().begin(), strings.elements().end()}).value();
}

}  // namespace

saved::Tensor write_constant(const Constant& constant, ArchiveWriter& archive) {
  saved::Tensor written;
  written.set_dtype(static_cast<int>(constant.dtype));
  assign(written.mutable_shape(), constant.shape);

  if (constant.load) {
    *written.mutable_data() = write_elements(constant.load().value(), archive);
  }
  return written;
}

Constant read_constant(const saved::Tensor& tensor, const ArchiveReader& archive) {
  Constant constant{static_cast<DataType>(tensor.dtype()), list_of<int64_t>(tensor.shape())};
  constant.load = [tensor, archive, dtype = constant.dtype, shape = constant.shape] {
    return capture([&] {
      if (!tensor.has_data()) {
        fail(StatusCode::kNotImplemented, "a weight is wanted in another form than the saved one");
      }
      if (dtype == DataType::kString) {
        return read_strings(tensor.data(), shape, archive);
      }

      Tensor loaded = Tensor::create(dtype, shape, archive.load(tensor.data())).value();
      const std::span bytes(static_cast<const uint8_t*>(loaded.data()), loaded.bytes());
      if (dtype == DataType::kBool &&
          std::ranges::any_of(bytes, [](int byte) { return byte > 1; })) {
        archive.refuse_as_damaged("a bool is neither true nor false");
      }
      return loaded;
    });
  };
  return constant;
}

saved::Node write_node(const Node& node, ArchiveWriter& archive) {
  saved::Node written;
  written.set_name(node.name);
  written.set_domain(node.domain);
  written.set_op_type(node.op_type);
  written.set_version(node.version);
  assign(written.mutable_inputs(), node.inputs);
  assign(written.mutable_outputs(), node.outputs);
  written.set_caller(node.caller ? *node.caller + 1 : 0);

  for (const auto& [name, value] : node.fields) {
    *written.add_fields() = write_field(name, value, archive);
  }
  for (const auto& [name, body] : node.bodies) {
    written.add_body_names(name);
    *written.add_bodies() = write_graph(*body, archive);
  }
  return written;
}

Node read_node(const saved::Node& written, const ArchiveReader& archive) {
  Node node{written.name(),
            written.domain(),
            written.op_type(),
            written.version(),
            list_of<std::string>(written.inputs()),
            list_of<std::string>(written.outputs())};
  if (written.caller() != 0) {
    node.caller = written.caller() - 1;
  }

  for (const saved::Field& field : written.fields()) {
    node.fields[field.name()] = read_saved_field(field, archive);
  }
  const auto names = list_of<std::string>(written.body_names());
  for (int index = 0; index < written.bodies_size(); ++index) {
    node.bodies[names.at(index)] =
        std::make_shared<Graph>(read_graph(written.bodies(index), archive));
  }
  return node;
}

saved::Graph write_graph(const Graph& graph, ArchiveWriter& archive) {
  saved::Graph written;
  assign(written.mutable_outputs(), graph.outputs);

  for (const TensorInfo& input : graph.inputs) {
    *written.add_inputs() = write_info(input, archive);
  }
  for (const TensorInfo& output : graph.declared_outputs) {
    *written.add_declared_outputs() = write_info(output, archive);
  }
  for (const auto& [name, constant] : graph.constants) {
    written.add_constant_names(name);
    *written.add_constants() = write_constant(constant, archive);
  }
  for (const Node& node : graph.nodes) {
    *written.add_nodes() = write_node(node, archive);
  }
  for (const Node& call : graph.calls) {
    *written.add_calls() = write_node(call, archive);
  }

  written.set_version(graph.info.version);
  for (const auto text : kInfoTexts) {
    written.add_texts(graph.info.*text);
  }
  for (const auto& [key, value] : graph.info.metadata) {
    written.add_texts(key);
    written.add_texts(value);
  }
  return written;
}

Graph read_graph(const saved::Graph& written, const ArchiveReader& archive) {
  Graph graph{.outputs = list_of<std::string>(written.outputs())};

  for (const saved::TensorInfo& input : written.inputs()) {
    graph.inputs.push_back(read_info(input, archive));
  }
  for (const saved::TensorInfo& output : written.declared_outputs()) {
    graph.declared_outputs.push_back(read_info(output, archive));
  }
  const auto names = list_of<std::string>(written.constant_names());
  for (int index = 0; index < written.constants_size(); ++index) {
    graph.constants[names.at(index)] = read_constant(written.constants(index), archive);
  }
  for (const saved::Node& node : written.nodes()) {
    graph.nodes.push_back(read_node(node, archive));
  }
  for (const saved::Node& call : written.calls()) {
    graph.calls.push_back(read_node(call, archive));
  }

  graph.info.version = written.version();
  const auto texts = list_of<std::string>(written.texts());
  for (size_t index = 0; index < kInfoTexts.size(); ++index) {
    graph.info.*kInfoTexts[index] = texts.at(index);
  }
  for (size_t index = kInfoTexts.size(); index < texts.size(); index += 2) {
    graph.info.metadata[texts[index]] = texts.at(index + 1);
  }
  return graph;
}

saved::Settings write_settings(const EngineConfig& config) {
  saved::Settings settings;
  settings.set_device(config.device.type);
  settings.set_precision(static_cast<int>(config.precision));
  settings.set_optimize(config.optimize);
  settings.set_refuses_fallback(config.cpu_fallback == CpuFallback::kError);

  for (const NodeOverride& node : config.nodes) {
    saved::Settings::Override& written = *settings.add_nodes();
    written.set_pattern(node.pattern);
    written.set_precision(node.precision ? static_cast<int>(*node.precision) : -1);
    written.set_pack(node.pack);
  }
  for (const auto& [name, range] : config.dims) {
    saved::Settings::Range& written = *settings.add_dims();
    written.set_name(name);
    written.set_opt(range.opt);
    written.set_max(range.max);
  }
  return settings;
}

void read_settings(const saved::Settings& settings, EngineConfig& config) {
  config.device = {settings.device()};
  config.precision = checked_enum(settings.precision(), Precision::kBf16);
  config.optimize = settings.optimize();
  config.cpu_fallback = settings.refuses_fallback() ? CpuFallback::kError : CpuFallback::kWarn;

  config.nodes.clear();
  for (const saved::Settings::Override& written : settings.nodes()) {
    NodeOverride& node =
        config.nodes.emplace_back(NodeOverride{written.pattern(), {}, written.pack()});
    if (written.precision() != -1) {
      node.precision = checked_enum(written.precision(), Precision::kBf16);
    }
  }

  config.dims.clear();
  for (const saved::Settings::Range& range : settings.dims()) {
    config.dims[range.name()] = {range.opt(), range.max()};
  }
}

}  // namespace mini_infer
