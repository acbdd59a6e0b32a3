// Rewrites: look at the graph around a node, and describe a patch. See abi/ext/rewrite.h for what
// the host checks before it takes one.
#pragma once

#include <functional>

#include "mini_infer/sdk/graph.h"
#include "mini_infer/sdk/pack.h"

namespace mini_infer::sdk {

// Which operator a new node has, and in which version of its domain.
struct Operator {
  const char* domain;
  const char* type;
  int version;
};

namespace detail {

inline const mi_rewrite_api& rewrite_api() {
  return extension<mi_rewrite_api>(MI_EXT_REWRITE, MI_EXT_REWRITE_VERSION);
}

}  // namespace detail

// The nodes and constants that a rewrite adds, and the values that they replace.
class Patch {
 public:
  explicit Patch(mi_patch* patch) : patch_(patch) {}

  mi_patch* raw() const { return patch_; }

  // Pass Value() for an input that is left out. If the operator's rule refuses the node, the
  // rewrite ends here and changes nothing.
  template <class Param = NoParam>
  Node add_node(const Operator& op, const std::vector<Value>& inputs, Param param = {},
                int output_count = 1) {
    Fields fields;
    param.fields(fields);
    return add_listed(op, inputs, fields.list(), output_count);
  }

  // fill(T*) writes the elements.
  template <class T, class Fill>
  Value add_constant(const std::vector<int64_t>& dims, const Fill& fill) {
    return add_constant(kDataTypeOf<T>, dims, [&](void* data) { fill(static_cast<T*>(data)); });
  }

  // fill(void*) writes the elements.
  template <class Fill>
  Value add_constant(DataType dtype, const std::vector<int64_t>& dims, const Fill& fill) {
    void* data = nullptr;
    const mi_value* value = nullptr;
    detail::check(api_.add_constant(patch_, static_cast<mi_dtype>(dtype),
                                    static_cast<int32_t>(dims.size()), dims.data(), &data, &value));
    fill(data);
    return Value(value);
  }

  // A one-dimensional int64 tensor, such as Reshape's second input.
  Value add_shape(const std::vector<Dim>& elements) {
    const mi_value* value = nullptr;
    detail::check(api_.add_shape(patch_, static_cast<int32_t>(elements.size()),
                                 detail::raw_dims(elements).data(), &value));
    return Value(value);
  }

  void replace(Value value, Value replacement) {
    detail::check(api_.replace(patch_, value.raw(), replacement.raw()));
  }

  // See mi_rewrite_api.add_quantized.
  Node add_quantized(Node node, const std::vector<Value>& inputs,
                     const std::vector<const mi_quantization*>& quantizations) {
    require(static_cast<int>(inputs.size()) == node.input_count() &&
                quantizations.size() == inputs.size() + node.output_count(),
            "a quantised node needs an entry for each input and output");
    const mi_node* copy = nullptr;
    detail::check(api_.add_quantized(patch_, node.raw(), handles_of(inputs).data(),
                                     quantizations.data(), &copy));
    return Node(copy);
  }

 private:
  static std::vector<const mi_value*> handles_of(const std::vector<Value>& values) {
    std::vector<const mi_value*> handles;
    handles.reserve(values.size());
    for (const Value& value : values) {
      handles.push_back(value.raw());
    }
    return handles;
  }

  Node add_listed(const Operator& op, const std::vector<Value>& inputs,
                  const std::vector<const mi_field*>& fields, int output_count) {
    const std::vector<const mi_value*> raw_inputs = handles_of(inputs);

    mi_node_spec spec{};
    spec.struct_size = sizeof(spec);
    spec.version = op.version;
    spec.domain = op.domain;
    spec.op_type = op.type;
    spec.inputs = raw_inputs.data();
    spec.input_count = static_cast<int32_t>(raw_inputs.size());
    spec.fields = fields.data();
    spec.field_count = static_cast<int32_t>(fields.size());
    spec.output_count = output_count;

    const mi_node* node = nullptr;
    detail::check(api_.add_node(patch_, &spec, &node));
    return Node(node);
  }

  const mi_rewrite_api& api_ = detail::rewrite_api();
  mi_patch* patch_;
};

// By default it runs in the fusing phase, in plans for every device.
class Rewrite : public Registration {
 public:
  using Function = std::function<void(Node, Patch&)>;

  Rewrite(const char* name, const char* domain, const char* op_type, Function function)
      : rewrite_{sizeof(mi_rewrite), MI_PHASE_FUSE, name, domain, op_type, "", this, &apply},
        function_(std::move(function)) {}

  Rewrite& phase(int32_t phase) {
    rewrite_.phase = phase;
    return *this;
  }

  Rewrite& device(const char* device) {
    rewrite_.device = device;
    return *this;
  }

  // Asks for opt-in types: see abi/ext/types.h.
  Rewrite& accepts(const std::vector<DataType>& types) {
    add_accepted(types);
    return *this;
  }

  void submit(mi_registrar* registrar) override {
    detail::check(detail::rewrite_api().register_rewrite(registrar, &rewrite_));
  }

 private:
  static mi_status apply(void* user, const mi_node* node, mi_patch* raw_patch) {
    return detail::guarded([&] {
      Patch patch(raw_patch);
      static_cast<Rewrite*>(user)->function_(Node(node), patch);
    });
  }

  mi_rewrite rewrite_;
  Function function_;
};

// The function is called for each node of this operator.
inline Rewrite& add_rewrite(const char* name, const char* domain, const char* op_type,
                            Rewrite::Function function) {
  return detail::add_registration<Rewrite>(name, domain, op_type, std::move(function));
}

}  // namespace mini_infer::sdk

// REGISTER_REWRITE(drop_identity, "", "Identity").phase(MI_PHASE_SIMPLIFY);
#define REGISTER_REWRITE(function, domain, op_type) \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::add_rewrite(#function, domain, op_type, function)
