#include "frontends/python/objects.h"

#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "frontends/python/tensors.h"
#include "host/core/error.h"
#include "mini_infer/graph/graph.h"
#include "mini_infer/sdk/small_types.h"

namespace mini_infer::python {
namespace {

// So that bytes which are no UTF-8 come back as they were.
constexpr const char* kStrayBytes = "surrogateescape";

nb::object checked(PyObject* created) {
  if (created == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(created);
}

// Whatever is neither str nor bytes is printed, as in ONNX Runtime. So a missing value is "nan".
nb::bytes encoded(nb::handle object) {
  if (nb::isinstance<nb::bytes>(object)) {
    return nb::borrow<nb::bytes>(object);
  }
  return nb::bytes(checked(PyUnicode_AsEncodedString(nb::str(object).ptr(), "utf-8", kStrayBytes)));
}

Tensor import_strings(const nb::list& objects, const Shape& shape) {
  std::vector<nb::bytes> owners;
  std::vector<std::string_view> texts;
  for (const nb::handle object : objects) {
    const nb::bytes& bytes = owners.emplace_back(encoded(object));
    texts.emplace_back(bytes.c_str(), bytes.size());
  }
  return Tensor::of_strings(shape, texts).value();
}

std::vector<nb::object> objects_of(const Tensor& tensor) {
  std::vector<nb::object> objects;
  objects.reserve(tensor.size());

  if (tensor.dtype() == DataType::kString) {
    std::unordered_map<const mi_string*, nb::object> decoded;
    for (const String string : tensor.elements<const String>()) {
      nb::object& object = decoded[string.raw()];
      if (const std::string_view text = string.view(); !object) {
        object = checked(PyUnicode_DecodeUTF8(text.data(), text.size(), kStrayBytes));
      }
      objects.push_back(object);
    }
    return objects;
  }

  const auto convert = [&]<class T>(sdk::TypeTag<T>) {
    for (const T number : tensor.elements<const T>()) {
      objects.push_back(nb::cast(number));
    }
  };
  if (!sdk::TypeList<float, double, int64_t>::visit(tensor.dtype(), convert)) {
    fail(StatusCode::kNotImplemented, "maps of {} are not supported", name_of(tensor.dtype()));
  }
  return objects;
}

// A dict, or a list of them.
nb::object export_map(const Container& map) {
  const std::vector<nb::object> keys = objects_of(map.items[0]);
  const std::vector<nb::object> values = objects_of(map.items[1]);
  const Shape& shape = map.items[1].shape();

  const auto dict_at = [&](size_t row) {
    nb::dict dict;
    for (size_t key = 0; key < keys.size(); ++key) {
      dict[keys[key]] = values[row * keys.size() + key];
    }
    return dict;
  };
  if (shape.size() == 1) {
    return dict_at(0);
  }

  nb::list dicts;
  for (int64_t row = 0; row < shape[0]; ++row) {
    dicts.append(dict_at(row));
  }
  return dicts;
}

// NumPy gives each element of a small type a byte of its own.
Tensor import_codes(const nb::ndarray<nb::ro>& array, int type_code) {
  const auto dtype = static_cast<DataType>(type_code);
  if (!sdk::is_small(dtype)) {
    refuse("{} is no small type", name_of(dtype));
  }

  const Tensor codes = import_array(array);
  Tensor packed = Tensor::create(dtype, codes.shape()).value();
  std::fill_n(static_cast<uint8_t*>(packed.data()), packed.bytes(), 0);

  size_t index = 0;
  for (const uint8_t code : codes.elements<const uint8_t>()) {
    sdk::write_code(dtype, packed.data(), index++, code);
  }
  return packed;
}

nb::ndarray<nb::numpy> export_codes(const Tensor& packed) {
  if (!packed.device().is_cpu()) {
    refuse("NumPy cannot read a tensor on {}", packed.device().to_string());
  }

  const Tensor codes = Tensor::create(DataType::kUInt8, packed.shape()).value();
  size_t index = 0;
  for (uint8_t& code : codes.elements<uint8_t>()) {
    code = sdk::read_code(packed.dtype(), packed.data(), index++);
  }
  return export_numpy(codes);
}

}  // namespace

void bind_objects(nb::module_& module) {
  module.def("import_strings", import_strings);
  module.def("export_strings", objects_of);
  module.def("export_map", export_map);
  module.def("import_codes", import_codes);
  module.def("export_codes", export_codes);
}

}  // namespace mini_infer::python
