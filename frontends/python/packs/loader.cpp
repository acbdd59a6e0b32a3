#include "frontends/python/packs/loader.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <atomic>

#include "frontends/python/packs/call_access.h"
#include "frontends/python/packs/graph_access.h"
#include "frontends/python/packs/registrar.h"
#include "host/core/abi_bridge.h"
#include "host/core/fork_safe_mutex.h"
#include "host/registry/script_packs.h"

namespace mini_infer::python {
namespace {

class PythonLoader : public ScriptLoader {
 public:
  nb::handle load_function;
  std::atomic<bool> program_has_definitions = false;

  bool has_program_pack() const override { return program_has_definitions; }

  Loaded load(const std::string& path, const mi_host& table, mi_registrar& registrar) override {
    host_table = &table;

    Loaded loaded;
    check(in_python([&] {
      const Lent access(Registrar{.registrar = &registrar});
      loaded.code = access->functions;
      std::tie(loaded.version, loaded.build) = nb::cast<std::pair<std::string, std::string>>(
          call(load_function, nb::bytes(path.data(), path.size()), access));
    }));
    return loaded;
  }
};

// Never destroyed, since a thread may still load a pack while the process ends.
PythonLoader& python_loader = *new PythonLoader;

}  // namespace

void bind_packs(nb::module_& module) {
  module.attr("Refusal") = nb::steal(PyErr_NewException("mini_infer.Refusal", nullptr, nullptr));
  bind_call_access(module);
  bind_graph_access(module);
  bind_registrar(module);

  module.def("install_pack_loader", [](nb::object load, nb::object explain) {
    set_up_crossings(std::move(explain));
    python_loader.load_function = load.release();
    ScriptLoader::install(python_loader);
  });
  module.def("announce_program_pack", [] { python_loader.program_has_definitions = true; });
  module.def("hold_back_planning", PlanningMutex::hold_back, nb::call_guard<Unlocked>());
  module.def("let_planning_through", PlanningMutex::let_through);
}

}  // namespace mini_infer::python
