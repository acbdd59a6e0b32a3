#include "host/registry/inference.h"

#include <algorithm>

#include "host/core/abi_bridge.h"
#include "host/core/elements.h"
#include "host/core/text.h"
#include "host/graph/type_filter.h"

struct mi_inference {
  mini_infer::ir::Node& node;
  mini_infer::DimPool& dims;
  std::vector<mini_infer::Guard> guards;
  std::vector<std::optional<std::vector<mi_dim>>> elements;
};

namespace mini_infer {
namespace {

void add_guard(mi_inference& inference, Guard guard) {
  const std::optional<bool> verdict = guard.verdict();
  if (verdict == false) {
    refuse("{}", guard.complaint(guard.a, guard.b));
  }
  if (!verdict) {
    guard.node = inference.node.describe();
    inference.guards.push_back(std::move(guard));
  }
}

bool has_output(const mi_inference& inference, int index) {
  const std::vector<ir::Value*>& outputs = inference.node.outputs;
  return index >= 0 && index < std::ssize(outputs) && outputs[index] != nullptr;
}

[[noreturn]] void refuse_type(const Schema& schema, DataType dtype) {
  fail(StatusCode::kNotImplemented, "the operator, as the pack {} defines it, does not take {}",
       schema.pack->name, name_of(dtype));
}

// The type may come from a field, as Cast's does.
DataType output_type(const mi_inference& inference, DataType dtype) {
  if (!inference.node.schema->accepted.allows(dtype)) {
    refuse_type(*inference.node.schema, dtype);
  }
  return dtype;
}

mi_status set_output(mi_inference* inference, int32_t index, mi_dtype dtype, int32_t rank,
                     const mi_dim* dims, const mi_dim* elements) {
  return guarded([&] {
    if (rank == MI_LATE_RANK || !has_output(*inference, index)) {
      set_boxed_output(*inference, index, static_cast<DataType>(dtype), {});
      return;
    }

    ir::Value& output = *inference->node.outputs[index];
    output.boxed_type.reset();
    output.dtype = output_type(*inference, static_cast<DataType>(dtype));
    output.dims.assign(dims, dims + std::max(rank, 0));

    Shape known;
    for (const Dim dim : output.dims) {
      add_guard(*inference, {MI_LESS_EQUAL, number(0), dim, "an output's size is negative"});
      known.push_back(is_number(dim) ? dim.number : 1);
    }
    byte_size(output.dtype, known).status().check();
    const size_t count = element_count(known);

    if (elements != nullptr && count <= MI_MAX_KNOWN_ELEMENTS && !is_float(output.dtype) &&
        !is_opt_in(output.dtype) &&
        std::all_of(output.dims.begin(), output.dims.end(), is_number)) {
      inference->elements[index].emplace(elements, elements + count);
    }
  });
}

mi_status require(mi_inference* inference, mi_relation relation, mi_dim a, mi_dim b,
                  const char* message) {
  return guarded([&] { add_guard(*inference, {relation, a, b, read_string(message)}); });
}

mi_dim late_dim(mi_inference* inference) {
  return inference->node.add_late_dim(inference->dims);
}

void need_contents(mi_inference* inference, int32_t input) {
  inference->node.needed_contents.push_back(input);
}

void keep_range(mi_inference* inference) {
  inference->node.keeps_range = true;
}

mi_status set_operations(mi_inference* inference, int32_t count, const mi_dim* factors) {
  return guarded([&] { inference->node.operations.assign(factors, factors + count); });
}

void check_arity(std::vector<ir::Value*>& ports, int fewest, int most, const char* noun) {
  while (!ports.empty() && ports.back() == nullptr) {
    ports.pop_back();
  }

  const auto count = static_cast<int>(ports.size());
  if (count < fewest || count > most) {
    const std::string expected = fewest == most         ? std::to_string(most)
                                 : most == MI_UNBOUNDED ? fmt::format("at least {}", fewest)
                                                        : fmt::format("{} to {}", fewest, most);
    refuse("it has {} {}{}, but the operator has {}", count, noun, count == 1 ? "" : "s", expected);
  }
  for (int index = 0; index < fewest; ++index) {
    if (ports[index] == nullptr) {
      refuse("its {} {} is required, but left out", noun, index);
    }
  }
}

// Exporters write `alpha=1` as an integer.
std::optional<Field> coerce(const StoredField& field, mi_field_type wanted) {
  const auto* integers = std::get_if<std::vector<int64_t>>(&field.value());
  if (const auto* integer = std::get_if<int64_t>(&field.value());
      integer && wanted == MI_FIELD_FLOAT) {
    return static_cast<float>(*integer);
  }
  if (integers != nullptr && wanted == MI_FIELD_FLOATS) {
    return std::vector<float>(integers->begin(), integers->end());
  }
  return std::nullopt;
}

void check_fields(FieldMap& fields, const Schema& schema) {
  for (auto& [name, field] : fields) {
    const auto spec = schema.fields.find(name);
    if (spec == schema.fields.end()) {
      const std::string known = join(schema.fields, ", ", [](auto& each) { return each.first; });
      refuse("the operator has no attribute '{}' (it has {})", name,
             known.empty() ? "none" : known);
    }

    const mi_field_type wanted = spec->second.type;
    if (field->view().type != wanted) {
      const std::optional<Field> coerced = coerce(*field, wanted);
      if (!coerced) {
        refuse("the attribute '{}' is {}, but must be {}", name,
               field_type_name(field->view().type), field_type_name(wanted));
      }
      field = std::make_shared<StoredField>(name, *coerced);
    }
  }

  for (const auto& [name, spec] : schema.fields) {
    if (spec.required && !fields.contains(name)) {
      refuse("the attribute '{}' is required", name);
    }
    if (spec.default_value) {
      fields.try_emplace(name, spec.default_value);
    }
  }
}

void check_outputs(ir::Node& node) {
  std::vector<Dim> used;
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (const ir::Value* output = node.outputs[index]) {
      if (output->dtype == DataType::kUndefined) {
        refuse("the shape rule in {} does not set output {}", node.schema->pack->name, index);
      }
      used.insert(used.end(), output->dims.begin(), output->dims.end());
    }
  }

  // Those of an output that is left out have nothing to wait for.
  std::erase_if(node.late_dims,
                [&](Dim dim) { return std::find(used.begin(), used.end(), dim) == used.end(); });
}

}  // namespace

const mi_inference_api kInferenceApi = {sizeof(mi_inference_api),
                                        set_output,
                                        require,
                                        late_dim,
                                        need_contents,
                                        keep_range,
                                        set_operations};

void set_boxed_output(mi_inference& inference, int index, DataType dtype,
                      ir::BoxedType boxed_type) {
  if (has_output(inference, index)) {
    byte_size(dtype, Shape(std::max(boxed_type.rank, 0))).status().check();
    ir::Value& output = *inference.node.outputs[index];
    output.dtype = output_type(inference, dtype);
    output.dims.clear();
    output.boxed_type = boxed_type;
    if (is_map(boxed_type.kind)) {
      output_type(inference, DataType::kMap);
      output_type(inference, key_type(boxed_type.kind));
    }
  }
}

void set_elements(ir::Value& value, std::vector<Dim> elements) {
  if (!std::all_of(elements.begin(), elements.end(), is_number)) {
    value.elements = std::move(elements);
    value.producer = nullptr;
    return;
  }

  const auto numbers_of = [](const std::vector<Dim>& dims) {
    std::vector<int64_t> numbers(dims.size());
    std::transform(dims.begin(), dims.end(), numbers.begin(), [](Dim dim) { return dim.number; });
    return numbers;
  };
  value.become_constant(
      Constant::of(tensor_of_elements(value.dtype, numbers_of(value.dims), numbers_of(elements))));
}

std::vector<Guard> infer(ir::Node& node, const Schema& schema, DimPool& dims) {
  const mi_schema& table = schema.table;
  node.schema = &schema;
  check_arity(node.inputs, table.min_inputs, table.max_inputs, "input");
  check_arity(node.outputs, table.min_outputs, table.max_outputs, "output");
  check_fields(node.fields, schema);
  for (const ir::Value* input : node.inputs) {
    if (input != nullptr && input->is_container() && (table.flags & MI_SCHEMA_CONTAINERS) == 0) {
      refuse("its input '{}' is a sequence, an optional or a map, but must be a tensor",
             input->name);
    }
  }

  if (const TypeSet types = node.opt_in_types(); !schema.accepted.allows(types)) {
    refuse_type(schema, schema.accepted.first_refused(types));
  }

  const TypeFilter filter(schema.accepted);
  mi_inference inference{node, dims};
  inference.elements.resize(node.outputs.size());
  check(table.infer(table.user, &node, &inference));
  check_outputs(node);

  bool all_known = true;
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    all_known = all_known && (node.outputs[index] == nullptr || inference.elements[index]);
  }
  for (size_t index = 0; all_known && index < node.outputs.size(); ++index) {
    if (node.outputs[index] != nullptr) {
      set_elements(*node.outputs[index], std::move(*inference.elements[index]));
    }
  }
  return std::move(inference.guards);
}

}  // namespace mini_infer
