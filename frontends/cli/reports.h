// What the commands find out. text.cpp and json.cpp print it.
#pragma once

#include <optional>

#include "frontends/cli/isolation.h"
#include "frontends/config/words.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::cli {

struct OutputResult {
  std::string name;
  Tensor tensor;
  std::string file;                          // The file that holds it, if any.
  std::vector<std::vector<Prediction>> top;  // For each row, if classes were asked for.
  bool probabilities = false;
  Tensor keys;                          // Of a map, whose values the tensor holds.
  std::vector<std::vector<Box>> boxes;  // For each image, in place of a tensor.
};

struct SkippedImage {
  std::string path;
  std::string problem;
  size_t position = 0;  // How many of the batch's images come before it.
};

struct RunResult {
  std::vector<std::string> images;
  std::vector<SkippedImage> skipped;
  std::vector<OutputResult> outputs;
  Device device;
  RunReport report;
};

struct OutputVerdict {
  std::string name;
  double relative_error = 0;
  std::string problem;  // Empty if it passed.
};

struct SetVerdict {
  std::string name;
  std::vector<OutputVerdict> outputs;
  RunReport report;
  bool passed = true;
};

struct CaseVerdict {
  std::string folder;
  std::vector<SetVerdict> sets;
  std::string problem;  // The first one; empty if it passed.
};

// Runs a folder in ONNX's test layout once, with the default tolerance.
CaseVerdict verify_case(const std::string& folder, const EngineConfig& config);

// In milliseconds.
struct Latency {
  double min = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double mean = 0;
};

using DimSizes = std::map<std::string, int64_t>;

struct BenchCase {
  DimSizes dims;
  double load_ms = 0;
  double first_run_ms = 0;
  size_t weight_bytes = 0;
  size_t runs = 0;
  double runs_per_second = 0;
  Latency latency;

  // Off the CPU, with inputs and outputs kept on the device: by the host's clock, and by its own.
  std::optional<Latency> resident_latency;
  std::optional<Latency> device_latency;

  RunReport report;
};

struct BenchResult {
  RunConfig config;
  std::string device_description;
  int threads = 0;
  int streams = 0;
  size_t peak_rss_bytes = 0;
  std::vector<BenchCase> cases;
};

struct ProfiledStep {
  size_t index = 0;
  std::string label;  // "4", or "4.1" for a step in a body of that one.
  StepInfo info;      // With the sizes of the run.
  size_t calls = 1;   // In one run. The figures are for all of them.
  double ms = 0;      // The median.
  double flops = 0;
  double bytes = 0;
  std::vector<ProfiledStep> body;  // Of an If, Loop or Scan, whose time includes theirs.
};

// Each step, followed by those of its body.
std::vector<ProfiledStep> with_bodies(const std::vector<ProfiledStep>& steps);

struct OperatorTotal {
  std::string op;
  int steps = 0;
  double ms = 0;
  double flops = 0;
};

struct Profile {
  RunConfig config;
  DimSizes dims;
  std::string device_description;
  std::vector<ProfiledStep> steps;
  std::vector<OperatorTotal> totals;  // The slowest first.
  std::vector<ArenaBlock> arena;
  RunReport report;
  double total_ms = 0;
  size_t runs = 0;
};

struct ComparedStep {
  size_t index = 0;
  StepInfo info;
  OutputVerdict verdict;
};

struct Comparison {
  std::vector<ComparedStep> steps;  // An entry for each result that the plain plan has too.

  const ComparedStep* first_departure() const {
    for (const ComparedStep& step : steps) {
      if (!step.verdict.problem.empty()) {
        return &step;
      }
    }
    return nullptr;
  }
};

struct Inspection {
  RunConfig config;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;  // Only the names, unless a plan could be built.
  std::vector<std::string> missing_operators;
  std::optional<InferencePlan> plan;
};

struct DeviceReport {
  std::string type;
  std::string description;  // Its back end's, which may have several lines.
  std::string problem;      // Why it cannot be used; empty if it can.
};

struct PackListing {
  std::vector<std::string> folders;
  std::vector<PackInfo> packs;
  std::vector<DeviceReport> devices;
};

inline const char* name_of(Precision precision) {
  return words::kPrecisions.at(static_cast<size_t>(precision));
}

void print_written(const std::string& what, const std::string& path);
void print_text(const RunResult& result);
void print_text(const CaseVerdict& verdict);
void print_text(const BenchResult& result);
void print_text(const Profile& profile);
void print_text(const Comparison& comparison);
void print_text(const Inspection& inspection);
void print_text(const PackListing& listing);
void print_text(const std::vector<Finding>& findings_on_one_subject);

void print_json(const std::vector<RunResult>& results);
void print_json(const std::vector<CaseVerdict>& verdicts);
void print_json(const BenchResult& result);
void print_json(const Profile& profile);
void print_json(const Comparison& comparison);
void print_json(const Inspection& inspection);
void print_json(const PackListing& listing);
void print_json(const std::vector<Finding>& findings);

// In Chrome's trace format, which Perfetto opens.
std::string trace_json(const Profile& profile);

std::string profile_page(const Profile& profile);

// With its quotes. A byte that is no UTF-8 becomes one of U+DC80 to U+DCFF, which is how Python
// spells it in a file's name.
std::string json_string(std::string_view text);

// A line for each image, also for a skipped one; or, without images, for each row of the output.
std::string json_lines(const RunResult& result, const std::string& output);

// How json_lines starts the line of this image.
std::string json_line_start(const std::string& image);

}  // namespace mini_infer::cli
