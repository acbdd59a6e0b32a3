#include "frontends/python/files.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"
#include "frontends/importers/read_log.h"
#include "host/core/error.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

// For what has to end with a `with` block, and not when it is collected.
template <class Resource>
struct Scoped {
  std::optional<Resource> resource;

  Resource& operator*() { return resource.value(); }
};

template <class Resource>
nb::class_<Scoped<Resource>> bind_scoped(nb::module_& module, const char* name) {
  return nb::class_<Scoped<Resource>>(module, name)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Scoped<Resource>& self, const nb::args&) { self.resource.reset(); });
}

int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

void bind_files(nb::module_& module) {
  using Path = std::filesystem::path;

  module.def("read_file", [](const Path& path) {
    const std::string bytes =
        with_context([&] { return path.string(); }, [&] { return read_file(path); });
    return nb::bytes(bytes.data(), bytes.size());
  });

  bind_scoped<ReadLog>(module, "ReadLog")
      .def("__init__",
           [](Scoped<ReadLog>* self) { (new (self) Scoped<ReadLog>)->resource.emplace(); })
      .def("versions", [](Scoped<ReadLog>& self) {
        nb::dict versions;
        for (const auto& [path, file] : (*self).files()) {
          versions[nb::cast(Path(path))] =
              nb::make_tuple(file.st_ino, file.st_size, nanoseconds_of(file.st_mtim),
                             nanoseconds_of(file.st_ctim));
        }
        return versions;
      });

  using Draft = Scoped<DraftFile>;
  bind_scoped<DraftFile>(module, "DraftFile")
      .def("__init__",
           [](Draft* self, const Path& path) { (new (self) Draft)->resource.emplace(path); })
      .def("__init__",
           [](Draft* self, const Path& path, const std::string& suffix) {
             (new (self) Draft)->resource.emplace(path, suffix);
           })
      .def_prop_ro("draft_path", [](Draft& self) { return Path((*self).draft_path()); })
      .def("write",
           [](Draft& self, const nb::bytes& bytes) {
             (*self).append({bytes.c_str(), bytes.size()});
             (*self).flush();
           })
      .def("truncate", [](Draft& self, size_t bytes) { (*self).truncate(bytes); })
      .def("commit", [](Draft& self) { (*self).commit(); });
}

}  // namespace mini_infer::python
