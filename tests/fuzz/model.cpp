// An ONNX model, through planning and a run.
#include "tests/fuzz/harness.h"
#include "tests/fuzz/wire_mutator.h"

using namespace mini_infer;

namespace {

// What a valid model can have other values of, by the field numbers of onnx.proto.
const std::vector<std::string> kFavoured = {
    ".1.5.2",        ".1.5.3", ".1.5.4", ".1.5.7", ".1.5.8",  // An attribute's value.
    ".5.9",          ".5.5.7",                                // A tensor's data.
    ".11.2.1.1",                                              // An input's type,
    ".11.2.1.2.1.1",                                          // and sizes.
};

bool plan_and_run(std::string_view bytes) {
  const Result<Graph> graph = OnnxParser::parse_bytes(std::string(bytes));
  if (!graph.ok()) {
    return false;
  }

  const auto plan = InferencePlan::build(graph.value(), fuzz::frugal(), fuzz::registry());
  if (plan.ok()) {
    fuzz::exercise(plan.value());
  }
  return plan.ok();
}

}  // namespace

// Most refused models stay out of the corpus, where they would crowd out those that reach a kernel.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = fuzz::bytes_at(data, size);
  return plan_and_run(bytes) || std::hash<std::string_view>()(bytes) % 16 == 0 ? 0 : -1;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  const std::string bytes(fuzz::bytes_at(data, size));
  return fuzz::hand_back(fuzz::mutate_message(bytes, random, kFavoured), data, size, most);
}
