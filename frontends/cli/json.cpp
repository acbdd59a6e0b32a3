// Reports for programs.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "frontends/cli/reports.h"
#include "frontends/cli/tensors.h"
#include "frontends/cli/wording.h"
#include "host/core/elements.h"

namespace mini_infer::cli {
namespace {

using Json = nlohmann::ordered_json;

// The library's own dump cannot keep the bytes of a name that is not UTF-8, so strings go through
// json_string. A list of numbers stays on one line.
void append_json(const Json& json, const std::string& indent, std::string& text) {
  if (json.is_string()) {
    text += json_string(json.get_ref<const std::string&>());
    return;
  }
  const auto is_number = [](const Json& item) { return item.is_number(); };
  if (!json.is_structured() || json.empty() ||
      (json.is_array() && std::all_of(json.begin(), json.end(), is_number))) {
    text += json.dump();
    return;
  }

  const std::string inner = indent + "  ";
  text += json.is_object() ? '{' : '[';
  for (auto item = json.begin(); item != json.end(); ++item) {
    text += (item == json.begin() ? "\n" : ",\n") + inner;
    text += json.is_object() ? json_string(item.key()) + ": " : "";
    append_json(item.value(), inner, text);
  }
  text += "\n" + indent + (json.is_object() ? '}' : ']');
}

std::string dump(const Json& json) {
  std::string text;
  append_json(json, "", text);
  return text + "\n";
}

void print(const Json& json) {
  fmt::print("{}", dump(json));
}

template <class Item>
Json list_of(const std::vector<Item>& items, Json (*convert)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) {
    list.push_back(convert(item));
  }
  return list;
}

void add_report(Json& json, const RunReport& report) {
  json["arena_bytes"] = report.arena_bytes;
  json["unplanned_bytes"] = report.unplanned_bytes;
  json["recordings"] = report.recordings;
  json["unrecorded_steps"] = report.unrecorded_steps;
}

Json settings_json(const RunConfig& config) {
  return {{"model", config.model},
          {"device", config.engine.device.to_string()},
          {"precision", name_of(config.engine.precision)}};
}

// 64-bit integers do not all fit a double, so they do not go through one.
Json values_json(const Tensor& tensor) {
  if (tensor.dtype() == DataType::kString) {
    std::vector<std::string> texts;
    for (const String string : tensor.elements<const String>()) {
      texts.emplace_back(string.view());
    }
    return texts;
  }
  if (tensor.dtype() == DataType::kUInt64) {
    const auto elements = tensor.elements<const uint64_t>();
    return std::vector<uint64_t>(elements.begin(), elements.end());
  }
  if (tensor.dtype() == DataType::kInt64) {
    const auto elements = tensor.elements<const int64_t>();
    return std::vector<int64_t>(elements.begin(), elements.end());
  }

  std::vector<double> values = to_doubles(tensor);
  if (sdk::is_float(widened_type(tensor.dtype()))) {
    return values;
  }
  return std::vector<int64_t>(values.begin(), values.end());
}

Json prediction_json(const Prediction& prediction) {
  Json json = {{"index", prediction.index}, {"score", prediction.score}};
  if (!prediction.label.empty()) {
    json["label"] = prediction.label;
  }
  return json;
}

Json top_json(const std::vector<Prediction>& top) {
  return list_of(top, prediction_json);
}

Json box_json(const Box& box) {
  Json json = prediction_json({box.index, box.label, box.score});
  json["box"] = {box.left, box.top, box.right, box.bottom};
  return json;
}

Json boxes_json(const std::vector<Box>& boxes) {
  return list_of(boxes, box_json);
}

Json output_json(const OutputResult& output) {
  if (!output.boxes.empty()) {
    return {{"name", output.name}, {"boxes", list_of(output.boxes, boxes_json)}};
  }

  Json json = {{"name", output.name},
               {"dtype", sdk::name_of(output.tensor.dtype())},
               {"shape", output.tensor.shape()}};
  if (output.keys) {
    json["keys"] = values_json(output.keys);
  }
  if (!output.file.empty()) {
    json["file"] = output.file;
  }
  if (!output.top.empty()) {
    json["top"] = list_of(output.top, top_json);
  }
  if (output.file.empty() && output.top.empty()) {
    json["values"] = values_json(output.tensor);
  }
  return json;
}

Json run_json(const RunResult& result) {
  Json json = {{"device", result.device.to_string()},
               {"images", result.images},
               {"outputs", list_of(result.outputs, output_json)}};
  add_report(json, result.report);
  return json;
}

Json output_verdict_json(const OutputVerdict& verdict) {
  return {{"name", verdict.name},
          {"passed", verdict.problem.empty()},
          {"relative_error", verdict.relative_error},
          {"problem", verdict.problem}};
}

Json set_verdict_json(const SetVerdict& verdict) {
  Json json = {{"name", verdict.name},
               {"passed", verdict.passed},
               {"outputs", list_of(verdict.outputs, output_verdict_json)}};
  add_report(json, verdict.report);
  return json;
}

Json case_verdict_json(const CaseVerdict& verdict) {
  return {{"folder", verdict.folder},
          {"passed", verdict.problem.empty()},
          {"problem", verdict.problem},
          {"sets", list_of(verdict.sets, set_verdict_json)}};
}

Json latency_json(const Latency& latency) {
  return {{"min", latency.min},
          {"p50", latency.p50},
          {"p90", latency.p90},
          {"p99", latency.p99},
          {"mean", latency.mean}};
}

Json bench_case_json(const BenchCase& result) {
  Json json = {{"dims", result.dims},
               {"load_ms", result.load_ms},
               {"first_run_ms", result.first_run_ms},
               {"runs", result.runs},
               {"runs_per_second", result.runs_per_second},
               {"latency_ms", latency_json(result.latency)}};
  if (result.device_latency) {
    json["resident_latency_ms"] = latency_json(*result.resident_latency);
    json["device_latency_ms"] = latency_json(*result.device_latency);
  }
  json["weight_bytes"] = result.weight_bytes;
  add_report(json, result.report);
  return json;
}

Json extent_json(const Extent& extent) {
  if (const auto* name = std::get_if<std::string>(&extent)) {
    return name->empty() ? Json() : Json(*name);
  }
  return std::get<int64_t>(extent);
}

Json tensor_json(const TensorInfo& tensor) {
  Json json = {{"name", tensor.name}};
  if (tensor.dtype != DataType::kUndefined) {
    json["dtype"] = sdk::name_of(tensor.dtype);
    json["shape"] = list_of(tensor.shape, extent_json);
  }
  return json;
}

Json input_json(const TensorInfo& input) {
  Json json = tensor_json(input);
  json["optional"] = input.default_value.has_value();
  return json;
}

Json port_json(const PortInfo& port) {
  Json json = tensor_json(port.tensor);
  json["layout"] = port.layout;
  return json;
}

Json step_json(const StepInfo& step) {
  constexpr const char* kKinds[] = {"operator", "conversion", "copy", "control_flow"};
  return {{"kind", kKinds[static_cast<int>(step.kind)]},
          {"op", step.op},
          {"pack", step.pack},
          {"device", step.device.to_string()},
          {"tactic", step.tactic},
          {"source_nodes", step.source_nodes},
          {"inputs", list_of(step.inputs, port_json)},
          {"outputs", list_of(step.outputs, port_json)}};
}

Json pack_json(const PackInfo& pack) {
  return {
      {"name", pack.name},         {"path", pack.path},         {"version", pack.version},
      {"device", pack.device},     {"needs", pack.needs},       {"loaded", pack.problem.empty()},
      {"problem", pack.problem},   {"backends", pack.backends}, {"layouts", pack.layouts},
      {"schemas", pack.schemas},   {"plugins", pack.plugins},   {"converters", pack.converters},
      {"rewrites", pack.rewrites}, {"shadowed", pack.shadowed}};
}

Json device_json(const DeviceReport& device) {
  return {{"type", device.type}, {"description", device.description}, {"problem", device.problem}};
}

Json skipped_json(const SkippedImage& image) {
  return {{"image", image.path}, {"error", image.problem}};
}

Json profiled_step_json(const ProfiledStep& step) {
  Json json = step_json(step.info);
  json["ms"] = step.ms;
  json["flops"] = step.flops;
  json["bytes"] = step.bytes;
  json["calls"] = step.calls;
  if (!step.body.empty()) {
    json["body"] = list_of(step.body, profiled_step_json);
  }
  return json;
}

// In nanoseconds. Perfetto drops a slice that overlaps the next or leaves the one around it, so
// each gets a tiny gap, and a body's are cut off where medians do not add up.
void add_slice(const ProfiledStep& step, int64_t start, int64_t length, Json& events) {
  Json arguments = profiled_step_json(step);
  arguments.erase("body");
  events.push_back({{"ph", "X"},
                    {"pid", 1},
                    {"tid", 1},
                    {"name", op_text(step.info)},
                    {"cat", step.info.pack},
                    {"ts", static_cast<double>(start) / 1e3},
                    {"dur", static_cast<double>(length) / 1e3},
                    {"args", arguments}});

  const int64_t end = start + length - 2;
  for (const ProfiledStep& inner : step.body) {
    const int64_t inner_length = std::min(static_cast<int64_t>(inner.ms * 1e6), end - start);
    if (inner_length >= 0) {
      add_slice(inner, start, inner_length, events);
      start += inner_length + 2;
    }
  }
}

Json compared_step_json(const ComparedStep& step) {
  Json json = step_json(step.info);
  json["step"] = step.index;
  json["result"] = output_verdict_json(step.verdict);
  return json;
}

Json block_json(const ArenaBlock& block) {
  return {{"name", block.name},   {"on_device", block.on_device},   {"offset", block.offset},
          {"bytes", block.bytes}, {"first_step", block.first_step}, {"last_step", block.last_step}};
}

}  // namespace

void print_json(const std::vector<RunResult>& results) {
  Json runs = Json::array();
  Json skipped = Json::array();
  for (const RunResult& result : results) {
    if (!result.outputs.empty()) {
      runs.push_back(run_json(result));
    }
    for (const SkippedImage& image : result.skipped) {
      skipped.push_back(skipped_json(image));
    }
  }
  print({{"runs", runs}, {"skipped", skipped}});
}

void print_json(const std::vector<CaseVerdict>& verdicts) {
  const bool passed = std::all_of(verdicts.begin(), verdicts.end(),
                                  [](const CaseVerdict& one) { return one.problem.empty(); });
  print({{"passed", passed}, {"cases", list_of(verdicts, case_verdict_json)}});
}

void print_json(const BenchResult& result) {
  Json json = settings_json(result.config);
  json["device_description"] = result.device_description;
  json["threads"] = result.threads;
  json["streams"] = result.streams;
  json["peak_rss_bytes"] = result.peak_rss_bytes;
  json["cases"] = list_of(result.cases, bench_case_json);
  print(json);
}

void print_json(const Profile& profile) {
  Json json = settings_json(profile.config);
  json["dims"] = profile.dims;
  json["runs"] = profile.runs;
  json["total_ms"] = profile.total_ms;
  json["steps"] = list_of(profile.steps, profiled_step_json);
  json["arena"] = list_of(profile.arena, block_json);
  add_report(json, profile.report);
  print(json);
}

void print_json(const Comparison& comparison) {
  const ComparedStep* first = comparison.first_departure();
  print({{"first_departure", first != nullptr ? compared_step_json(*first) : Json()},
         {"steps", list_of(comparison.steps, compared_step_json)}});
}

void print_json(const Inspection& inspection) {
  Json json = settings_json(inspection.config);
  json["inputs"] = list_of(inspection.inputs, input_json);
  json["outputs"] = list_of(inspection.outputs, tensor_json);
  json["missing_operators"] = inspection.missing_operators;
  if (inspection.plan) {
    json["threads"] = inspection.plan->threads();
    json["weight_bytes"] = inspection.plan->weight_bytes();
    json["steps"] = list_of(inspection.plan->steps(), step_json);
  }
  print(json);
}

void print_json(const std::vector<Finding>& findings) {
  constexpr const char* kOutcomes[] = {"passed", "skipped", "failed"};

  Json checks = Json::array();
  for (const Finding& finding : findings) {
    checks.push_back({{"subject", finding.subject},
                      {"check", finding.check},
                      {"outcome", kOutcomes[static_cast<int>(finding.outcome)]},
                      {"message", finding.message}});
  }
  print({{"checks", checks}});
}

void print_json(const PackListing& listing) {
  print({{"folders", listing.folders},
         {"packs", list_of(listing.packs, pack_json)},
         {"devices", list_of(listing.devices, device_json)}});
}

// The steps' median times, laid end to end, and a counter of the arena's bytes in use.
std::string trace_json(const Profile& profile) {
  std::vector<int64_t> change(profile.steps.size() + 1);
  for (const ArenaBlock& block : profile.arena) {
    change[std::clamp<int>(block.first_step, 0, profile.steps.size())] += block.bytes;
    change[std::clamp<int>(block.last_step + 1, 0, profile.steps.size())] -= block.bytes;
  }

  Json events = Json::array();
  events.push_back({{"ph", "M"},
                    {"pid", 1},
                    {"name", "process_name"},
                    {"args", {{"name", profile.config.model}}}});

  int64_t start = 0;
  int64_t in_use = 0;
  for (const ProfiledStep& step : profile.steps) {
    const auto length = static_cast<int64_t>(step.ms * 1e6);
    in_use += change[step.index];
    add_slice(step, start, length, events);
    events.push_back({{"ph", "C"},
                      {"pid", 1},
                      {"name", "arena"},
                      {"ts", static_cast<double>(start) / 1e3},
                      {"args", {{"bytes", in_use}}}});
    start += length + 2;
  }
  return dump({{"traceEvents", events}});
}

}  // namespace mini_infer::cli
