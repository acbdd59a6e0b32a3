// Reports for people.
#include "host/core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "frontends/cli/reports.h"
#include "frontends/cli/tensors.h"
#include "frontends/cli/wording.h"
#include "frontends/importers/files.h"
#include "host/core/elements.h"
#include "host/core/unicode.h"

namespace mini_infer::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

// Names come from models and files, and must not reach the terminal as its commands.
void print_line(std::string_view line) {
  fmt::print("{}\n",
             printable(line.substr(0, line.find_last_not_of(' ') + 1), /*keep_lines=*/true));
}

template <class... Arguments>
void say(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_line(fmt::format(format, std::forward<Arguments>(arguments)...));
}

void print_table(Table table) {
  std::vector<size_t> widths;
  for (auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }

  for (const auto& row : table) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("  {:{}}", row[column], widths[column]);
    }
    print_line(line);
  }
}

std::string first_values(const Tensor& tensor) {
  constexpr size_t kShown = 8;
  const char* rest = tensor.size() > kShown ? " ..." : "";

  if (tensor.dtype() == DataType::kString) {
    const auto shown = tensor.elements<const String>().first(std::min(kShown, tensor.size()));
    return join(shown, " ", [](String string) { return json_string(string.view()); }) + rest;
  }

  const bool is_float = sdk::is_float(widened_type(tensor.dtype()));
  const auto to_text = [&](double value) {
    return fmt::format("{:.{}g}", value, is_float ? 6 : 16);
  };
  return join(to_doubles(tensor, kShown), " ", to_text) + rest;
}

void print_top(const OutputResult& output, const RunResult& result) {
  for (size_t row = 0; row < output.top.size(); ++row) {
    if (output.top.size() != result.images.size()) {
      say("{}[{}]", printable(output.name), row);
    } else {
      print_line(
          printable(result.images[row] + (result.outputs.size() > 1 ? ": " + output.name : "")));
    }

    Table table;
    for (const Prediction& prediction : output.top[row]) {
      table.push_back({output.probabilities ? fmt::format("{:6.2f}%", prediction.score * 100)
                                            : fmt::format("{:9.4g}", prediction.score),
                       prediction.label.empty() ? fmt::format("class {}", prediction.index)
                                                : prediction.label});
    }
    print_table(table);
  }
}

void print_boxes(const std::string& image, const std::vector<Box>& boxes) {
  Table table;
  for (const Box& box : boxes) {
    table.push_back({fmt::format("{:6.2f}%", box.score * 100),
                     box.label.empty() ? fmt::format("class {}", box.index) : box.label,
                     fmt::format("from {:.0f}, {:.0f} to {:.0f}, {:.0f}", box.left, box.top,
                                 box.right, box.bottom)});
  }
  say("{}{}", printable(image), boxes.empty() ? ": no boxes" : "");
  print_table(table);
}

std::vector<std::string> latency_row(const char* name, const Latency& latency) {
  std::vector<std::string> row = {name};
  for (const double time : {latency.min, latency.p50, latency.p90, latency.p99, latency.mean}) {
    row.push_back(fmt::format("{:.4g}", time));
  }
  return row;
}

void print_case(const BenchCase& result) {
  say("\n{}: {} runs, {:.1f} a second", dims_text(result.dims), result.runs,
      result.runs_per_second);

  Table table = {{"ms", "min", "p50", "p90", "p99", "mean"},
                 latency_row("host to host", result.latency)};
  if (result.device_latency) {
    table.push_back(latency_row("kept on the device", *result.resident_latency));
    table.push_back(latency_row("by the device's clock", *result.device_latency));
  }
  print_table(table);

  const RunReport& report = result.report;
  say("  load {:.1f} ms, first run {:.1f} ms", result.load_ms, result.first_run_ms);
  say("  weights {}, arena {} ({} unplanned)", size_text(result.weight_bytes),
      size_text(report.arena_bytes), size_text(report.unplanned_bytes));
  say("  recordings {}, unrecorded steps {}", report.recordings, report.unrecorded_steps);
}

void print_tensors(const char* heading, const std::vector<TensorInfo>& tensors) {
  Table table;
  for (const TensorInfo& tensor : tensors) {
    table.push_back({tensor.name, tensor.dtype == DataType::kUndefined ? "" : to_string(tensor),
                     tensor.default_value ? "optional" : ""});
  }
  print_line(heading);
  print_table(table);
}

void print_list(const char* heading, const std::vector<std::string>& items) {
  constexpr size_t kWidth = 100;

  std::string line = fmt::format("  {}:", heading);
  for (size_t index = 0; index < items.size(); ++index) {
    if (line.size() + items[index].size() + 2 > kWidth) {
      print_line(std::exchange(line, "   "));
    }
    line += fmt::format(" {}{}", items[index], index + 1 < items.size() ? "," : "");
  }
  if (!items.empty()) {
    print_line(line);
  }
}

}  // namespace

void print_written(const std::string& what, const std::string& path) {
  say("Wrote {} to {}", printable(what), printable(path));
}

void print_text(const RunResult& result) {
  for (const OutputResult& output : result.outputs) {
    if (extension_of(output.file) == ".jsonl") {
      continue;
    }
    for (size_t row = 0; row < output.boxes.size(); ++row) {
      print_boxes(result.images[row], output.boxes[row]);
    }
    if (!output.top.empty()) {
      print_top(output, result);
    } else if (output.tensor) {
      const std::string images = result.images.empty() ? "" : join(result.images) + ": ";
      say("{}: {} {}", printable(images + output.name), describe(output.tensor),
          first_values(output.tensor));
    }
    if (output.keys) {
      say("  for the keys {}", first_values(output.keys));
    }
  }
}

void print_text(const CaseVerdict& verdict) {
  double worst = 0;
  for (const SetVerdict& set : verdict.sets) {
    for (const OutputVerdict& output : set.outputs) {
      worst = std::max(worst, output.relative_error);
    }
  }

  if (verdict.problem.empty()) {
    say("ok    {}: {} set(s), relative error up to {:.2g}", printable(verdict.folder),
        verdict.sets.size(), worst);
  } else {
    say("FAIL  {}: {}", printable(verdict.folder),
        join(split(verdict.problem, "\n"), "\n        "));
  }
  std::fflush(stdout);
}

void print_text(const BenchResult& result) {
  const EngineConfig& engine = result.config.engine;
  say("{} on {} ({})", result.config.model, engine.device.to_string(), result.device_description);
  say("{}, {} thread(s), {} stream(s), peak RSS {}", name_of(engine.precision), result.threads,
      result.streams, size_text(result.peak_rss_bytes));
  for (const BenchCase& one : result.cases) {
    print_case(one);
  }
}

void print_text(const Profile& profile) {
  const auto time_text = [](double time) { return fmt::format("{:9.4f}", time); };
  const auto speed_text = [](double amount, double time) {
    return fmt::format("{:>7}", rate_text(amount, time));
  };
  const auto share_text = [&](double time) {
    return fmt::format("{:5.1f}", profile.total_ms > 0 ? 100 * time / profile.total_ms : 0);
  };

  Table steps = {{"step", "       ms", "    %", "GFLOP/s", "   GB/s", "operator", "pack", "tactic",
                  "result", "nodes"}};
  for (const ProfiledStep& step : with_bodies(profile.steps)) {
    const StepInfo& info = step.info;
    steps.push_back({step.label, time_text(step.ms), share_text(step.ms),
                     speed_text(step.flops, step.ms), speed_text(step.bytes, step.ms),
                     op_text(info) + calls_text(step), info.pack, info.tactic, result_text(info),
                     sources_text(info, 1)});
  }

  Table totals = {{"steps", "       ms", "    %", "GFLOP/s", "operator"}};
  for (const auto& [op, count, ms, flops] : profile.totals) {
    totals.push_back(
        {std::to_string(count), time_text(ms), share_text(ms), speed_text(flops, ms), op});
  }

  print_table(steps);
  print_line("");
  print_table(totals);
  say("\n{}: {:.4g} ms in all, as medians of {} runs, step by step", dims_text(profile.dims),
      profile.total_ms, profile.runs);
}

void print_text(const Comparison& comparison) {
  const ComparedStep* first = comparison.first_departure();

  Table table = {{"", "step", "error", "operator", "pack", "result", "nodes"}};
  for (const ComparedStep& step : comparison.steps) {
    table.push_back({&step == first ? ">" : "", std::to_string(step.index),
                     fmt::format("{:.1e}", step.verdict.relative_error), op_text(step.info),
                     step.info.pack, step.verdict.name, sources_text(step.info, 1)});
  }
  print_table(table);

  if (first == nullptr) {
    say("\nAll {} results agree with the plain fp32 plan.", comparison.steps.size());
    return;
  }
  say("\nStep {}, '{}': {}", first->index, first->verdict.name, first->verdict.problem);
  if (!first->info.source_nodes.empty()) {
    say("The config's `nodes` can keep its nodes in fp32, or give them to another pack: {}",
        join(first->info.source_nodes));
  }
}

void print_text(const Inspection& inspection) {
  constexpr size_t kSourcesShown = 4;

  print_tensors("Inputs", inspection.inputs);
  print_tensors("Outputs", inspection.outputs);
  if (!inspection.missing_operators.empty()) {
    say("Missing operators\n  {}", join(inspection.missing_operators, "\n  "));
  }
  if (!inspection.plan) {
    return;
  }

  Table table = {{"step", "operator", "pack", "device", "tactic", "result", "nodes"}};
  for (const StepInfo& step : inspection.plan->steps()) {
    table.push_back({std::to_string(table.size() - 1), op_text(step), step.pack,
                     step.device.to_string(), step.tactic, result_text(step),
                     sources_text(step, kSourcesShown)});
  }

  const EngineConfig& engine = inspection.config.engine;
  say("Plan for {} in {}, with {} of weights", engine.device.to_string(), name_of(engine.precision),
      size_text(inspection.plan->weight_bytes()));
  print_table(table);
}

void print_text(const std::vector<Finding>& findings_on_one_subject) {
  const std::string& subject = findings_on_one_subject.front().subject;
  std::vector<std::string> passed;
  bool failed = false;

  for (const Finding& finding : findings_on_one_subject) {
    if (finding.outcome == Finding::Outcome::kPassed) {
      passed.push_back(finding.check);
    } else if (finding.outcome == Finding::Outcome::kFailed) {
      say("FAIL  {} ({}): {}", subject, finding.check,
          join(split(finding.message, "\n"), "\n        "));
      failed = true;
    }
  }

  if (!failed && passed.empty()) {
    say("skip  {}: {}", subject,
        join(split(findings_on_one_subject.front().message, "\n"), "\n        "));
  } else if (!failed) {
    say("ok    {}: {}", subject, join(passed));
  }
  std::fflush(stdout);
}

void print_text(const PackListing& listing) {
  say("Folders searched\n  {}", join(listing.folders, "\n  "));

  if (listing.packs.empty()) {
    print_line("\nNo packs were found.");
  }
  for (const PackInfo& pack : listing.packs) {
    say("\n{} {}{}", pack.name, pack.version, pack.device.empty() ? "" : " for " + pack.device);
    say("  {}", pack.path);
    if (!pack.problem.empty()) {
      say("  not loaded: {}", pack.problem);
    }
    print_list("needs", pack.needs);
    print_list("back ends", pack.backends);
    print_list("layouts", pack.layouts);
    print_list("schemas", pack.schemas);
    print_list("plugins", pack.plugins);
    print_list("converters", pack.converters);
    print_list("rewrites", pack.rewrites);
    print_list("outranked for", pack.shadowed);
  }

  for (const auto& [type, description, problem] : listing.devices) {
    say("\nDevice {}\n  {}", type, join(split(description + problem, "\n"), "\n  "));
  }
}

}  // namespace mini_infer::cli
