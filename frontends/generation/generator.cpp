#include "mini_infer/generator.h"

#include <unistd.h>

#include "frontends/generation/request.h"
#include "frontends/generation/scheduler.h"
#include "host/core/error.h"

namespace mini_infer {

struct Generator::Impl {
  generation::ModelFolder folder;
  Device device;
  std::unique_ptr<generation::Encoder> encoder;
  std::unique_ptr<generation::Scheduler> scheduler;
  pid_t process = getpid();

  // After a fork the parent still owns it, and a driver may hang on any call from the child.
  bool has_lost_its_device() const { return !device.is_cpu() && getpid() != process; }

  ~Impl() {
    if (has_lost_its_device()) {
      std::ignore = encoder.release();
      std::ignore = scheduler.release();
    }
  }
};

struct TokenStream::Impl {
  std::shared_ptr<generation::Scheduler> scheduler;
  std::shared_ptr<generation::Job> job;
  std::function<void()> require_device;

  ~Impl() { scheduler->close(*job); }
};

TokenStream::TokenStream(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
TokenStream::TokenStream(TokenStream&& other) noexcept = default;
TokenStream& TokenStream::operator=(TokenStream&& other) noexcept = default;
TokenStream::~TokenStream() = default;

Result<std::optional<int64_t>> TokenStream::next(const std::function<bool()>& is_cancelled) {
  return capture([&] {
    impl_->require_device();
    return impl_->scheduler->next(*impl_->job, is_cancelled);
  });
}

void TokenStream::close() {
  impl_->scheduler->close(*impl_->job);
}

std::optional<FinishReason> TokenStream::finish_reason() const {
  return impl_->scheduler->finish_reason(*impl_->job);
}

int64_t TokenStream::reused_tokens() const {
  return impl_->scheduler->reused_tokens(*impl_->job);
}

Result<Generator> Generator::open(const std::string& path, const EngineConfig& config, int batch) {
  using namespace generation;

  return capture([&] {
    if (batch < 1) {
      refuse("batch is {}, but must be 1 or more", batch);
    }
    if (!config.state.empty()) {
      refuse("a generator finds the model's caches by itself, so leave `state` out");
    }

    auto impl = std::make_shared<Impl>();
    impl->folder = read_model_folder(path);
    impl->device = config.device;
    const DecoderGraphs graphs = read_decoders(impl->folder);
    const DecoderTraits& traits = graphs.later.traits;
    impl->folder.vocabulary_size = traits.vocabulary_size;

    const PluginRegistry registry = PluginRegistry::load(config).value();
    if (!impl->folder.encoder.empty()) {
      impl->encoder = std::make_unique<generation::Encoder>(impl->folder.encoder, config, registry);
    }
    auto caches = traits.has_buffers
                      ? make_buffer_caches(graphs.later, config, registry)
                      : make_growing_caches(graphs, impl->encoder.get(), config, registry);
    impl->scheduler = std::make_unique<Scheduler>(
        RunningBatch(std::move(caches), graphs, impl->encoder != nullptr, batch));
    return Generator(impl);
  });
}

const std::string& Generator::folder() const {
  return impl_->folder.path;
}

const GenerationOptions& Generator::defaults() const {
  return impl_->folder.defaults;
}

int64_t Generator::context_length() const {
  return impl_->folder.context_length;
}

int64_t Generator::vocabulary_size() const {
  return impl_->folder.vocabulary_size;
}

Generator::Encoder Generator::encoder() const {
  return impl_->encoder ? impl_->encoder->kind() : Encoder::kNone;
}

Result<TokenStream> Generator::stream(const Prompt& prompt,
                                      const GenerationOptions& options) const {
  return capture([&] {
    auto job = std::make_shared<generation::Job>();
    job->sequence =
        generation::start_sequence(prompt, options, impl_->folder, impl_->encoder.get());

    auto stream = std::make_unique<TokenStream::Impl>();
    stream->scheduler = {impl_, impl_->scheduler.get()};
    stream->job = job;
    stream->require_device = [model = impl_.get()] {
      if (model->has_lost_its_device()) {
        fail(StatusCode::kBackend,
             "a generator on {} cannot run after a fork: start processes with the 'spawn' method",
             model->device.to_string());
      }
    };

    if (options.max_new_tokens == 0) {
      job->finish = FinishReason::kLength;
    } else {
      impl_->scheduler->submit(job);
    }
    return TokenStream(std::move(stream));
  });
}

Result<std::vector<int64_t>> Generator::generate(const Prompt& prompt,
                                                 const GenerationOptions& options) const {
  return capture([&] {
    TokenStream source = stream(prompt, options).value();
    std::vector<int64_t> tokens;
    while (const std::optional<int64_t> token = source.next().value()) {
      tokens.push_back(*token);
    }
    return tokens;
  });
}

}  // namespace mini_infer
