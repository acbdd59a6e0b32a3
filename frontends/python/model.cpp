#include "frontends/python/model.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "frontends/python/devices.h"
#include "frontends/python/unlocked.h"
#include "host/core/error.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

Model read_model(const std::filesystem::path& path) {
  const Unlocked unlocked;
  Model model;
  model.graph = OnnxParser::parse_file(path, model.declared_shapes).value();
  return model;
}

Model parse_model(const nb::bytes& bytes, const nb::bytes& data_folder) {
  std::string copy(bytes.c_str(), bytes.size());
  const std::string folder(data_folder.c_str(), data_folder.size());

  const Unlocked unlocked;
  Model model;
  model.graph = OnnxParser::parse_bytes(std::move(copy), folder, model.declared_shapes).value();
  return model;
}

void fix_dim(Model& model, const std::string& name, int64_t size) {
  if (size < 0) {
    refuse("the dim '{}' cannot have the size {}", name, size);
  }
  for (TensorInfo& input : model.graph.inputs) {
    const std::vector<Extent>& declared = model.declared_shapes[input.name];
    for (size_t axis = 0; axis < std::min(declared.size(), input.shape.size()); ++axis) {
      if (declared[axis] == Extent(name)) {
        input.shape[axis] = size;
      }
    }
  }
}

Constant* find_initializer(Graph& graph, const std::string& name) {
  if (const auto found = graph.constants.find(name); found != graph.constants.end()) {
    return &found->second;
  }
  const auto input = std::ranges::find(graph.inputs, name, &TensorInfo::name);
  return input != graph.inputs.end() && input->default_value ? &*input->default_value : nullptr;
}

// One set of options serves several models, so a name that this one lacks is no mistake.
void replace_initializer(Graph& graph, const std::string& name, const Tensor& tensor) {
  if (Constant* own = find_initializer(graph, name)) {
    if (own->dtype != tensor.dtype() || own->shape != tensor.shape()) {
      refuse("the initializer '{}' is {}{}, and cannot be replaced by {}{}", name,
             name_of(own->dtype), to_string(own->shape), name_of(tensor.dtype()),
             to_string(tensor.shape()));
    }
    *own = Constant::of(tensor);
  }
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("read", read_model)
      .def_static("parse", parse_model)
      .def_ro("declared_shapes", &Model::declared_shapes)
      .def("fix_dim", fix_dim)
      .def("replace_initializer", [](Model& self, const std::string& name, const Tensor& tensor) {
        replace_initializer(self.graph, name, copy_tensor(tensor, /*to_host=*/true));
      });
}

}  // namespace mini_infer::python
