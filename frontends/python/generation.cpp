#include "frontends/python/generation.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "frontends/python/signal_watch.h"
#include "frontends/python/unlocked.h"
#include "host/core/error.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::python {
namespace {

Generator open_generator(const RunConfig& config) {
  if (config.log_level) {
    set_log_level(*config.log_level);
  }
  if (config.devices.size() > 1) {
    refuse("a generator runs on one device: open one for each");
  }

  const Unlocked unlocked;
  const int batch = config.batch > 0 ? config.batch : Generator::kDefaultBatch;
  return Generator::open(config.model, config.engine, batch).value();
}

std::optional<int64_t> next_token(TokenStream& stream) {
  SignalWatch signals;
  const auto token = [&] {
    const Unlocked unlocked;
    return stream.next([&] { return Unlocked::is_exiting() || signals.was_interrupted(); });
  }();
  signals.rethrow();
  return token.value();
}

const char* finish_reason_of(const TokenStream& stream) {
  const std::optional<FinishReason> reason = stream.finish_reason();
  if (!reason) {
    return nullptr;
  }
  return *reason == FinishReason::kStop ? "stop" : "length";
}

}  // namespace

void bind_generation(nb::module_& module) {
  using Options = GenerationOptions;
  nb::class_<Options>(module, "GenerationOptions")
      .def_rw("max_new_tokens", &Options::max_new_tokens)
      .def_rw("min_new_tokens", &Options::min_new_tokens)
      .def_rw("temperature", &Options::temperature)
      .def_rw("top_k", &Options::top_k)
      .def_rw("top_p", &Options::top_p)
      .def_rw("repetition_penalty", &Options::repetition_penalty)
      .def_rw("seed", &Options::seed)
      .def_rw("stop_tokens", &Options::stop_tokens)
      .def_rw("suppressed_tokens", &Options::suppressed_tokens)
      .def_rw("first_suppressed_tokens", &Options::first_suppressed_tokens);

  nb::class_<TokenStream>(module, "TokenStream")
      .def("next", next_token)
      .def("close", &TokenStream::close)
      .def_prop_ro("finish_reason", finish_reason_of)
      .def_prop_ro("reused_tokens", &TokenStream::reused_tokens);

  nb::class_<Generator>(module, "Generator")
      .def("__init__",
           [](Generator* self, const RunConfig& config) {
             new (self) Generator(open_generator(config));
           })
      .def_prop_ro("folder",
                   [](const Generator& self) { return std::filesystem::path(self.folder()); })
      .def_prop_ro("context_length", &Generator::context_length)
      .def_prop_ro("vocabulary_size", &Generator::vocabulary_size)
      .def_prop_ro(
          "has_encoder",
          [](const Generator& self) { return self.encoder() != Generator::Encoder::kNone; })
      .def_prop_ro(
          "listens",
          [](const Generator& self) { return self.encoder() == Generator::Encoder::kSound; })
      .def("defaults", [](const Generator& self) { return self.defaults(); })
      .def(
          "stream",
          [](const Generator& self, std::vector<int64_t> tokens, const Tensor* features,
             const Options& options) {
            const Prompt prompt{std::move(tokens), features != nullptr ? *features : Tensor()};
            return self.stream(prompt, options).value();
          },
          nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace mini_infer::python
