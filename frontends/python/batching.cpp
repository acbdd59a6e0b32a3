#include "frontends/python/batching.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "frontends/python/devices.h"
#include "frontends/python/running.h"
#include "frontends/python/unlocked.h"
#include "host/core/error.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

// A batcher whose threads never take the GIL, for which they would queue behind the event loop.
// They make a descriptor readable when a job is done, and they hold no array of Python's.
class PolledBatcher {
 public:
  // The server counts the requests that wait, since one of them may make many jobs.
  PolledBatcher(const Session& session, const BatchRules& rules, int64_t rows) {
    if (descriptor_ < 0) {
      fail(StatusCode::kRuntime, "cannot make an event descriptor: {}", std::strerror(errno));
    }
    batcher_.emplace(session, rules, Batcher::Limits{.rows = rows, .waiting = SIZE_MAX});
  }

  PolledBatcher(const PolledBatcher&) = delete;
  PolledBatcher& operator=(const PolledBatcher&) = delete;

  ~PolledBatcher() {
    // A pack that is written in Python needs the GIL to end its step.
    const Unlocked unlocked;
    batcher_.reset();
    close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  const Batcher& batcher() const { return *batcher_; }

  Batcher::Job submit(std::vector<std::string> outputs,
                      const std::vector<std::pair<std::string, Tensor>>& feed) {
    Batcher::Request request{.outputs = std::move(outputs),
                             .on_done = [this] { eventfd_write(descriptor_, 1); }};
    for (const auto& [name, tensor] : feed) {
      request.inputs.emplace_back(name, copy_tensor(tensor, /*to_host=*/true));
    }
    return batcher_->submit(std::move(request)).value();
  }

 private:
  int descriptor_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::optional<Batcher> batcher_;
};

}  // namespace

void bind_batching(nb::module_& module) {
  nb::class_<BatchRules>(module, "BatchRules")
      .def_static(
          "find",
          [](const Session& session, const RunConfig& config) {
            return BatchRules::find(session, config.engine);
          },
          nb::call_guard<Unlocked>())
      .def("group",
           [](const BatchRules& self, const std::vector<int64_t>& lengths, int64_t most_rows) {
             std::vector<BatchRules::Size> sizes(lengths.size());
             std::ranges::transform(lengths, sizes.begin(),
                                    [](int64_t length) { return BatchRules::Size{1, length}; });
             return self.group(sizes, most_rows);
           })
      .def_ro("joins_rows", &BatchRules::joins_rows)
      .def_ro("mask", &BatchRules::mask)
      .def_ro("reason", &BatchRules::reason);

  nb::class_<Batcher::Job>(module, "Job")
      .def_prop_ro("is_done", [](const Batcher::Job& self) { return self.wait_for({}); })
      .def("outputs", [](const Batcher::Job& self) { return self.outputs().value(); })
      .def("cancel", &Batcher::Job::cancel);

  nb::class_<Batcher::Counts>(module, "BatchCounts")
      .def_ro("waiting", &Batcher::Counts::waiting)
      .def_ro("requests", &Batcher::Counts::requests)
      .def_ro("runs", &Batcher::Counts::runs);

  nb::class_<PolledBatcher>(module, "Batcher")
      .def(nb::init<const Session&, const BatchRules&, int64_t>(), nb::keep_alive<1, 2>())
      .def("fileno", &PolledBatcher::descriptor)
      .def("submit", &PolledBatcher::submit)
      .def_prop_ro("rules", [](const PolledBatcher& self) { return self.batcher().rules(); })
      .def_prop_ro("counts", [](const PolledBatcher& self) { return self.batcher().counts(); });
}

}  // namespace mini_infer::python
