// Calls a body like a function, in one context.
#pragma once

#include "host/planner/body.h"
#include "host/runtime/executor.h"

namespace mini_infer {

class BodyRunner {
 public:
  BodyRunner(const Body& body, ContextResources& resources) : body_(body), resources_(resources) {}

  // Returns when the results exist, each wherever it was computed.
  std::vector<Datum> call(const std::vector<Datum>& inputs, StepWatcher* watcher);

 private:
  struct Variant {
    Variant(std::shared_ptr<const Program> planned, ContextResources& resources)
        : program(std::move(planned)), executor(*program, resources) {}

    std::shared_ptr<const Program> program;
    Executor executor;
    uint64_t last_run = 0;
  };

  Variant& variant_for(const std::vector<Datum>& inputs);

  const Body& body_;
  ContextResources& resources_;
  std::list<Variant> variants_;
};

}  // namespace mini_infer
