// A plugin's life as a plan leads it, but on memory that tells what the plugin did to it.
#pragma once

#include "frontends/validator/buffer.h"
#include "frontends/validator/specimen.h"
#include "frontends/validator/workers.h"

namespace mini_infer::validator {

// A plugin that is initialised for one format, as a plan holds it.
class Trial {
 public:
  Trial(const Specimen& specimen, const Format& format, std::string tactic = "",
        std::string saved_state = "", int threads = Workers::kUsualCount);

  const Specimen& specimen() const { return specimen_; }
  const Format& format() const { return format_; }
  const std::string& tactic() const { return tactic_; }
  int threads() const { return threads_; }
  const Plugin& plugin() const { return plugin_; }
  const std::vector<Operand>& operands() const { return operands_; }

  // What it lists before it is initialised.
  const std::vector<std::string>& tactics() const { return tactics_; }

  // Where a constant input stays for the plugin's whole life; null for any other port.
  const Buffer* constant(size_t port) const { return constants_[port].get(); }

  // A plain run.
  Results results() const;

 private:
  const Specimen& specimen_;
  Format format_;
  std::string tactic_;
  int threads_;
  std::vector<Operand> operands_;
  std::vector<std::unique_ptr<Buffer>> constants_;
  Plugin plugin_;
  std::vector<std::string> tactics_;
};

// What a run's memory is like before the plugin is enqueued.
struct Memory {
  static constexpr uint8_t kUsualFilling = 0xa5;

  uint8_t outputs = kUsualFilling;
  uint8_t workspace = kUsualFilling;
  uint8_t around_inputs = kUsualFilling;
  bool least_aligned = false;
  std::optional<AliasOffer> alias;
};

// A clone that is configured for one set of shapes, as a context holds it.
class Run {
 public:
  explicit Run(const Trial& trial);
  Run(const Trial& trial, const Plugin& clone, std::vector<Operand> operands, Stream& stream);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  const std::vector<AliasOffer>& alias_offers() const { return call_.aliases; }

  Workers& workers() { return workers_; }

  // Gives every port a new address, and the inputs their data.
  void allocate(const Memory& memory = {});

  // Puts other data at the inputs' addresses, and wipes the outputs.
  void reload(const std::vector<Operand>& operands) const;

  void enqueue();

  // Waits, and copies the outputs to host memory.
  std::vector<Operand> outputs() const;

  // Whether the outputs have these very bytes. For those in host memory it is quick.
  bool gives(const std::vector<Operand>& expected) const;

  // Allocates, enqueues and decodes.
  Results results(const Memory& memory = {});

  // The ports are the inputs, then the outputs. A buffer is null where a port has no data.
  size_t input_count() const { return trial_.format().inputs.size(); }
  const std::vector<Operand>& ports() const { return operands_; }
  const Buffer* buffer(size_t port) const;
  const Buffer* workspace() const { return workspace_.get(); }

 private:
  bool has_work() const;
  void allocate_port(size_t port);
  void take_alias(const AliasOffer& offer);

  const Trial& trial_;
  Plugin plugin_;
  Stream& stream_;
  std::vector<Operand> operands_;
  std::vector<TensorView> views_;
  StringPool strings_;
  Workers workers_;
  Invocation call_;
  Plugin::Configuration configuration_;

  Memory memory_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::unique_ptr<Buffer> workspace_;
  std::vector<std::unique_ptr<Buffer>> retired_;  // Kept, so that no address comes twice.
};

}  // namespace mini_infer::validator
