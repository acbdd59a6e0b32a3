#include "frontends/validator/invention.h"

#include <array>
#include <span>

#include "frontends/validator/specimen.h"
#include "host/core/elements.h"

namespace mini_infer::validator {
namespace {

using Inputs = std::vector<Probe::Input>;

// No size is another's, or a multiple of a vector's width. An image and a matrix come first.
const Shape kShapes[] = {{2, 5, 7, 6}, {5, 9}, {2, 5, 7}, {7}, {}};
constexpr int kShapesToKeep = 2;
constexpr int64_t kFeatures = 11;
constexpr int64_t kLargestOutput = 20000;

constexpr DataType kTypes[] = {DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16,
                               DataType::kFloat64, DataType::kInt64,   DataType::kInt32,
                               DataType::kInt8,    DataType::kUInt8,   DataType::kBool};

std::vector<DataType> types_to_try(TypeSet accepted) {
  std::vector<DataType> types(std::begin(kTypes), std::end(kTypes));
  if (accepted.allows(DataType::kString)) {
    types.push_back(DataType::kString);
  }
  for (int code = MI_BFLOAT16 + 1; sdk::is_small(static_cast<DataType>(code)); ++code) {
    if (accepted.allows(static_cast<DataType>(code))) {
      types.push_back(static_cast<DataType>(code));
    }
  }
  return types;
}

Shape filter_for(const Shape& image, int64_t filters = kFeatures) {
  Shape filter(image.size(), 3);
  filter[0] = filters;
  filter[1] = image[1];
  return filter;
}

// What commonly follows a first input of this type and shape.
Inputs likely_companions(DataType dtype, const Shape& shape, uint32_t seed) {
  const auto variable = [&](DataType type, const Shape& dims) {
    return Probe::Input{random_tensor(type, dims, seed), false};
  };
  const auto constant = [&](DataType type, const Shape& dims) {
    return Probe::Input{random_tensor(type, dims, seed), true};
  };
  const auto list = [](const std::vector<int64_t>& elements) {
    return Probe::Input{tensor_of_elements(DataType::kInt64, {std::ssize(elements)}, elements),
                        true};
  };

  Inputs companions;
  if (shape.size() > 2) {
    companions.push_back(constant(dtype, filter_for(shape)));
  }
  companions.push_back(variable(dtype, shape));
  if (shape.size() > 2) {
    companions.push_back(constant(dtype, filter_for(shape, shape[1])));
  }
  if (shape.size() > 1) {
    companions.push_back(constant(dtype, {shape.back(), kFeatures}));
    companions.push_back(constant(dtype, {shape.back()}));
    companions.push_back(constant(dtype, {shape[1]}));
    companions.push_back(constant(dtype, {kFeatures}));
  }
  companions.insert(
      companions.end(),
      {constant(dtype, {}), constant(DataType::kFloat32, {}), variable(DataType::kFloat32, shape),
       list({1}), list({-1}), list(shape), list(Shape(shape.size(), 2)),
       list(Shape(2 * shape.size(), 1)), variable(DataType::kInt64, shape)});
  return companions;
}

Field likely_value(mi_field_type type) {
  switch (type) {
    case MI_FIELD_INT:
      return int64_t{1};
    case MI_FIELD_FLOAT:
      return 0.5F;
    case MI_FIELD_INTS:
      return std::vector<int64_t>{2, 2};
    case MI_FIELD_FLOATS:
      return std::vector<float>{0.5F, 1.5F};
    case MI_FIELD_STRINGS:
      return std::vector<std::string>();
    case MI_FIELD_TENSOR:
      return random_tensor(DataType::kFloat32, filter_for(kShapes[0]), 0);
    default:
      return std::string();
  }
}

class Inventor {
 public:
  Inventor(const Environment& environment, const Schema& schema, int version,
           const std::string& device)
      : environment_(environment), table_(schema.table) {
    blank_.node.name = "made up";
    blank_.node.op = schema.op;
    blank_.node.version = version;
    blank_.device = device;
    blank_.outputs.assign(std::max(table_.min_outputs, 1), true);

    for (const auto& [name, spec] : schema.fields) {
      if (spec.required) {
        guess_field(name, spec.type);
      }
    }
  }

  void guess_field(const std::string& name, mi_field_type type) {
    set_field(blank_.node.fields, name, likely_value(type));
  }

  // The first type that the pack takes gets several shapes, and each further type one.
  std::vector<Probe> invent(std::span<const DataType> types) && {
    if (table_.max_inputs == 0) {
      keep_if_taken({});
      return std::move(probes_);
    }

    for (const DataType dtype : types) {
      const bool is_first = probes_.empty();
      int shapes_left = is_first ? kShapesToKeep : 1;
      for (const Shape& shape : kShapes) {
        if (shapes_left > 0 && try_counts(dtype, shape, is_first)) {
          --shapes_left;
        }
      }
    }
    return std::move(probes_);
  }

 private:
  // The fewest inputs that will do. To be thorough, in two ways, and with one more input.
  bool try_counts(DataType dtype, const Shape& shape, bool thorough) {
    const int fewest = std::max(table_.min_inputs, 1);
    const int most = std::min(table_.max_inputs, fewest + (thorough ? 2 : 1));

    for (int count = fewest; count <= most; ++count) {
      if (try_inputs(dtype, shape, count, thorough ? 2 : 1)) {
        if (thorough && count < table_.max_inputs) {
          try_inputs(dtype, shape, count + 1, 1);
        }
        return true;
      }
    }
    return false;
  }

  // Every input after the second is of one kind, or the search would never end.
  bool try_inputs(DataType dtype, const Shape& shape, int count, int most) {
    const Probe::Input first{random_tensor(dtype, shape, 0)};
    const Inputs seconds = count > 1 ? likely_companions(dtype, shape, 1) : Inputs(1);
    const Inputs others = count > 2 ? likely_companions(dtype, shape, 2) : Inputs(1);

    int found = 0;
    for (const Probe::Input& second : seconds) {
      for (const Probe::Input& other : others) {
        Inputs inputs = {first, second};
        inputs.resize(count, other);
        if (keep_if_taken(std::move(inputs)) && ++found == most) {
          return true;
        }
      }
    }
    return found > 0;
  }

  bool keep_if_taken(Inputs inputs) {
    Probe probe = blank_;
    probe.inputs = std::move(inputs);
    const auto specimen = Specimen::make(environment_, std::move(probe), {});
    if (!specimen || specimen->largest_output() > kLargestOutput) {
      return false;
    }
    probes_.push_back(specimen->probe());
    return true;
  }

  const Environment& environment_;
  const mi_schema& table_;
  Probe blank_;
  std::vector<Probe> probes_;
};

// The same node on int8, with another scale for each tensor.
Probe quantized(Probe probe) {
  const int32_t zero_point = -3;
  float scale = 0.5F;
  const auto add_port = [&](bool is_quantized) {
    scale /= 2;
    const mi_quantization each{sizeof(each), MI_INT8, 0, 1, &scale, &zero_point};
    probe.node.quantizations.add_port(is_quantized ? &each : nullptr);
  };

  for (Probe::Input& input : probe.inputs) {
    const bool is_quantized = input.tensor.dtype() == DataType::kFloat32;
    add_port(is_quantized);
    if (is_quantized) {
      input.tensor = random_tensor(DataType::kInt8, input.tensor.shape(), 0);
    }
  }
  for (const bool is_present : probe.outputs) {
    add_port(is_present);
  }
  return probe;
}

}  // namespace

std::vector<Probe> invent_probes(const Environment& environment, const Schema& schema, int version,
                                 const std::string& device) {
  const std::vector<DataType> types =
      device.empty() ? std::vector{DataType::kFloat32} : types_to_try(schema.accepted);
  std::vector<Probe> probes = Inventor(environment, schema, version, device).invent(types);

  // A rule may insist on a field that the schema leaves optional. One type shows whether a guess
  // helps: a vain search through all, for every field, takes long enough to pass for a hang.
  for (const auto& [name, spec] : schema.fields) {
    if (probes.empty() && !spec.required && !spec.default_value) {
      Inventor inventor(environment, schema, version, device);
      inventor.guess_field(name, spec.type);
      if (!Inventor(inventor).invent(std::array{DataType::kFloat32}).empty()) {
        probes = std::move(inventor).invent(types);
      }
    }
  }

  if (!probes.empty() && !device.empty()) {
    if (const auto specimen = Specimen::make(environment, quantized(probes.front()), {})) {
      probes.push_back(specimen->probe());
    }
  }
  return probes;
}

std::vector<Probe> invent_conversions(const Environment& environment, const Creator& converter) {
  std::vector<Probe> probes;
  const std::vector<DataType> types = types_to_try(converter.accepted);
  for (const DataType from : types) {
    for (const DataType to : types) {
      const auto is_narrow_or_wide = [](DataType dtype) {
        return dtype == DataType::kFloat32 || is_16_bit_float(dtype);
      };

      Probe probe{.inputs = {{random_tensor(from, kShapes[0], 0)}},
                  .outputs = {true},
                  .converter = &converter,
                  .converts_to = to};
      probe.node.op = converter.op;
      if ((from == to || (is_narrow_or_wide(from) && is_narrow_or_wide(to))) &&
          Specimen::make(environment, probe, {})) {
        probes.push_back(std::move(probe));
      }
    }
  }
  return probes;
}

}  // namespace mini_infer::validator
