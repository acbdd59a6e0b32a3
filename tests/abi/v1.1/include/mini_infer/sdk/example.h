// Small models on which `mini-infer check` tries what it cannot make up a node for: an operator
// with particular inputs, or a rewrite's pattern. sdk.h leaves this header out.
//
//   void three_rows(Example& example) {
//     const Value table = example.input({5, 8});
//     const Value rows = example.input<int64_t>({3}, {4, 0, 2});
//     example.patch().add_node({"acme", "Lookup", 1}, {table, rows}, LookupParam{});
//   }
//
//   REGISTER_EXAMPLE(three_rows);
#pragma once

#include "mini_infer/abi/ext/examples.h"
#include "mini_infer/sdk/builder.h"

namespace mini_infer::sdk {

// Builds a small model, from made-up inputs.
class Example : public Builder {
 public:
  using Builder::Builder;

  // With made-up elements: floats between -2 and 2, and integers from 1 to 3.
  Value input(const std::vector<int64_t>& dims, DataType dtype = DataType::kFloat32) {
    return add_input(dtype, dims).first;
  }

  // In these two the elements repeat, if there are fewer than the tensor has.
  template <class T>
  Value input(const std::vector<int64_t>& dims, const std::vector<T>& elements) {
    const auto [value, data] = add_input(kDataTypeOf<T>, dims);
    fill(static_cast<T*>(data), dims, elements);
    return value;
  }

  template <class T>
  Value constant(const std::vector<int64_t>& dims, const std::vector<T>& elements) {
    return patch().template add_constant<T>(dims, [&](T* data) { fill(data, dims, elements); });
  }

 private:
  std::pair<Value, void*> add_input(DataType dtype, const std::vector<int64_t>& dims) {
    const auto& api = detail::extension<mi_examples_api>(MI_EXT_EXAMPLES, MI_EXT_EXAMPLES_VERSION);
    void* data = nullptr;
    const mi_value* value = nullptr;
    detail::check(api.add_input(patch().raw(), static_cast<mi_dtype>(dtype),
                                static_cast<int32_t>(dims.size()), dims.data(), &data, &value));
    return {Value(value), data};
  }

  template <class T>
  static void fill(T* data, const std::vector<int64_t>& dims, const std::vector<T>& elements) {
    const size_t size = std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>());
    require(size == 0 || !elements.empty(), "an example's tensor was given no elements");
    for (size_t index = 0; index < size; ++index) {
      data[index] = elements[index % elements.size()];
    }
  }
};

namespace detail {

class ExampleRegistration : public Registration {
 public:
  using Function = std::function<void(Example&)>;

  ExampleRegistration(const char* name, Function function)
      : example_{sizeof(mi_example), name, this, &build}, function_(std::move(function)) {}

  // A host without the extension can still run the pack.
  void submit(mi_registrar* registrar) override {
    if (const void* api = host->extension(MI_EXT_EXAMPLES, MI_EXT_EXAMPLES_VERSION)) {
      check(static_cast<const mi_examples_api*>(api)->register_example(registrar, &example_));
    }
  }

 private:
  static mi_status build(void* user, mi_patch* raw_patch) {
    return guarded([&] {
      Patch patch(raw_patch);
      Example example(patch);
      static_cast<ExampleRegistration*>(user)->function_(example);
    });
  }

  mi_example example_;
  Function function_;
};

}  // namespace detail

inline Registration& add_example(const char* name, std::function<void(Example&)> function) {
  return detail::add_registration<detail::ExampleRegistration>(name, std::move(function));
}

}  // namespace mini_infer::sdk

#define REGISTER_EXAMPLE(function) \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::add_example(#function, function)
