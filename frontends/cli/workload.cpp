#include "frontends/cli/workload.h"

#include <charconv>
#include <random>

#include "frontends/cli/batches.h"
#include "frontends/config/nearest.h"
#include "host/core/elements.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// Empty for a fixed size.
std::string dim_name(const TensorInfo& input, size_t axis) {
  const auto* name = std::get_if<std::string>(&input.shape[axis]);
  if (name == nullptr) {
    return "";
  }
  return name->empty() ? fmt::format("{}:{}", input.name, axis) : *name;
}

std::vector<std::string> dim_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const TensorInfo& input : graph.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const std::string name = dim_name(input, axis);
      if (!name.empty() && std::find(names.begin(), names.end(), name) == names.end()) {
        names.push_back(name);
      }
    }
  }
  return names;
}

DimSizes parse_sizes(const std::string& text, const std::vector<std::string>& names) {
  DimSizes sizes;
  for (const std::string& item : split(text, ",")) {
    const size_t equals = item.rfind('=');
    const char* end = item.data() + item.size();
    int64_t size = -1;  // It stays so if there is no number, or one that is too large.
    if (equals == std::string::npos ||
        std::from_chars(item.data() + equals + 1, end, size).ptr != end || size < 0) {
      throw WrongCall(fmt::format("--dims: expected NAME=SIZE, not '{}'", item));
    }

    const size_t start = item.find_first_not_of(' ');
    const std::string name = item.substr(start, equals - start);
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw WrongCall(fmt::format("--dims: the model has no dim '{}' that varies. {}", name,
                                  suggestion(name, names)));
    }
    sizes[name] = size;
  }
  return sizes;
}

// A given input settles its dims.
void adopt_sizes(const TensorInfo& input, const Shape& shape, DimSizes& sizes) {
  for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
    const std::string name = dim_name(input, axis);
    if (!name.empty() && sizes.emplace(name, shape[axis]).first->second != shape[axis]) {
      refuse("input '{}' was given as {}, but {} is {}", input.name, to_string(shape), name,
             sizes[name]);
    }
  }
}

Shape settle_shape(const TensorInfo& input, const EngineConfig& engine, DimSizes& sizes) {
  Shape shape;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    const std::string name = dim_name(input, axis);
    if (!name.empty() && !sizes.contains(name)) {
      const int64_t tuned = engine.dims.contains(name) ? engine.dims.at(name).opt : 0;
      if (tuned == 0 && axis > 0) {
        log(LogLevel::kWarning, fmt::format("{0} is taken as 1: set it with --dims {0}=N", name));
      }
      sizes[name] = std::max<int64_t>(tuned, 1);
    }
    shape.push_back(name.empty() ? std::get<int64_t>(input.shape[axis]) : sizes[name]);
  }
  return shape;
}

// Integers that a node reads after a constant matrix are taken for token ids, which pick its rows.
// Of any others only 0 and 1 are likely to be valid.
int64_t integer_limit(const Graph& graph, const std::string& input) {
  int64_t limit = INT64_MAX;
  for (const Node& node : graph.nodes) {
    if (node.inputs.size() == 2 && node.inputs[1] == input) {
      const auto table = graph.constants.find(node.inputs[0]);
      if (table != graph.constants.end() && table->second.shape.size() == 2) {
        limit = std::min(limit, table->second.shape.front());
      }
    }
  }
  return limit == INT64_MAX ? 2 : limit;
}

Tensor random_input(const Graph& graph, const TensorInfo& input, const Shape& shape,
                    std::mt19937& random) {
  if (input.dtype == DataType::kString) {
    return made_up_strings(shape, std::ref(random));
  }

  const bool is_mask = lower_case(input.name).find("mask") != std::string::npos;
  const bool is_float = sdk::is_float(input.dtype);
  const int64_t limit = input.dtype == DataType::kUInt8 ? 256 : integer_limit(graph, input.name);
  std::normal_distribution<float> normal;

  Tensor tensor = Tensor::create(input.dtype, shape).value();
  for (size_t index = 0; index < tensor.size() && sdk::is_small(input.dtype); ++index) {
    sdk::write_code(input.dtype, tensor.data(), index,
                    sdk::code_of_value(input.dtype, normal(random)));
  }
  sdk::AllTypes::visit(input.dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    for (T& element : tensor.elements<T>()) {
      if (is_mask) {
        element = static_cast<T>(1);
      } else if (is_float) {
        element = static_cast<T>(normal(random));
      } else {
        element = static_cast<T>(random() % std::max<int64_t>(limit, 1));
      }
    }
  });
  return tensor;
}

// Only the model's own nodes know which keys mean something.
Container empty_map(const TensorInfo& input) {
  return {input.kind,
          input.dtype,
          {Tensor::create(key_type(input.kind), {0}).value(),
           Tensor::create(input.dtype, Shape(input.shape.size(), 0)).value()}};
}

void tune_for_its_dims(const Graph& graph, Workload& workload) {
  for (const TensorInfo& input : graph.inputs) {
    for (const Extent& extent : input.shape) {
      const auto* name = std::get_if<std::string>(&extent);
      if (name != nullptr && workload.dims.contains(*name)) {
        DimRange& range = workload.engine.dims[*name];
        range.opt = workload.dims[*name];
        range.max = range.max > 0 ? std::max(range.max, range.opt) : 0;
      }
    }
  }
}

}  // namespace

Workload make_workload(const Target& target, const std::string& sizes) {
  const Graph& graph = target.graph;
  Workload workload{.dims = parse_sizes(sizes, dim_names(graph)), .engine = target.config.engine};

  // Where sizes are asked for, random pixels stand in for images, which have sizes of their own.
  RunConfig given = target.config;
  given.on_error = OnError::kStop;
  std::erase_if(given.inputs, [&](const auto& entry) {
    return !sizes.empty() && !is_tensor_file(entry.second.path);
  });
  workload.inputs = BatchReader(given, graph.inputs).next()->inputs;
  workload.maps = read_maps(given, graph.inputs);
  for (const auto& [name, tensor] : workload.inputs) {
    adopt_sizes(find_tensor(graph.inputs, name, "input"), tensor.shape(), workload.dims);
  }

  std::mt19937 random;
  for (const TensorInfo& input : required_inputs(graph.inputs)) {
    if (is_map(input.kind)) {
      workload.maps.try_emplace(input.name, empty_map(input));
    } else if (!workload.inputs.contains(input.name)) {
      const Shape shape = settle_shape(input, workload.engine, workload.dims);
      const size_t limit = workload.engine.memory_limit;
      if (limit > 0 && byte_size(input.dtype, shape).value() > limit) {
        fail(StatusCode::kOutOfMemory, "input '{}' would be {}, and memory_limit is {}", input.name,
             to_string(shape), limit);
      }
      workload.inputs[input.name] = random_input(graph, input, shape, random);
    }
  }

  // A plan file has been tuned already, and is measured as it is.
  if (!target.plan_file) {
    tune_for_its_dims(graph, workload);
  }
  return workload;
}

}  // namespace mini_infer::cli
