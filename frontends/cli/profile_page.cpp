// A profile as one HTML page, with no script and nothing to fetch.
#include <algorithm>
#include <array>

#include "frontends/cli/wording.h"
#include "host/core/error.h"
#include "host/core/unicode.h"

namespace mini_infer::cli {
namespace {

constexpr std::string_view kPageStart = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
  :root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif; }
  body { max-width: 100rem; margin: 2rem auto; padding: 0 1.5rem; }
  h1 { font-size: 1.5rem; margin: 0; overflow-wrap: anywhere; }
  h2 { font-size: 1.1rem; margin: 2rem 0 .4rem; }
  p { margin: .3rem 0 .6rem; opacity: .75; }
  summary { margin-top: 2rem; font-weight: bold; cursor: pointer; }
  .scroll { overflow-x: auto; }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { padding: .2rem .6rem; border-bottom: 1px solid #8884; text-align: left; }
  th, td { white-space: nowrap; }
  .number { text-align: right; }
  .nodes { white-space: normal; overflow-wrap: anywhere; min-width: 14rem; opacity: .75; }
  .bar { display: inline-block; height: .7rem; min-width: 1px; margin-right: .4rem; }
  svg { display: block; width: 100%; background: #8882; }
  rect { stroke: Canvas; stroke-width: .5; vector-effect: non-scaling-stroke; }
  rect:hover { opacity: .6; }
  .axis { display: flex; justify-content: space-between; font-size: .85rem; opacity: .75; }
</style>
)";

constexpr size_t kSlowestShown = 15;
constexpr size_t kSourcesOnPage = 6;

// Everything that comes from a model, a pack or a path goes through this.
std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text)) {
    const bool is_special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += is_special ? fmt::format("&#{};", +letter) : std::string(1, letter);
  }
  return html;
}

class ProfilePage {
 public:
  explicit ProfilePage(const Profile& profile) : profile_(profile), html_(kPageStart) {
    add_heading();
    add_timeline();
    add_totals();

    const std::vector<ProfiledStep> in_order = with_bodies(profile.steps);
    std::vector<ProfiledStep> steps = in_order;
    std::stable_sort(steps.begin(), steps.end(), [](auto& a, auto& b) { return a.ms > b.ms; });
    add("<h2>Slowest steps</h2>");
    add_steps(std::span(steps).first(std::min(steps.size(), kSlowestShown)));
    add_moves(steps);

    add_arena(true);
    add_arena(false);

    add("<details><summary>All {} steps, in order</summary>", steps.size());
    add_steps(in_order);
    add("</details></html>");
  }

  const std::string& html() const { return html_; }

 private:
  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    html_ += fmt::format(format, std::forward<Arguments>(arguments)...) + "\n";
  }

  double percent(double ms) const {
    return profile_.total_ms > 0 ? 100 * ms / profile_.total_ms : 0;
  }

  // The slowest operators have a colour each, and the rest share the last.
  const char* colour_of(const std::string& op) const {
    static constexpr std::array kColours = {"#4269d0", "#efb118", "#3ca951", "#ff725c",
                                            "#a463f2", "#6cc5b0", "#ff8ab7", "#9498a0"};
    const auto& totals = profile_.totals;
    const auto found =
        std::find_if(totals.begin(), totals.end(), [&](auto& total) { return total.op == op; });
    return kColours.at(std::min<size_t>(found - totals.begin(), kColours.size() - 1));
  }

  // The longest bar of a table has the full width.
  std::string share_cell(const std::string& op, double ms, double longest_ms) const {
    return fmt::format(
        R"(<td><span class="bar" style="width:{:.2f}rem;background:{}"></span>{:.1f}%)",
        longest_ms > 0 ? 6 * ms / longest_ms : 0, colour_of(op), percent(ms));
  }

  void add_heading() {
    const EngineConfig& engine = profile_.config.engine;
    const std::string& path = profile_.config.model;
    const std::string name = escaped(path.substr(path.rfind('/') + 1));

    add("<title>Profile of {0}</title><h1>{0}: {1:.4g} ms in {2} steps</h1>", name,
        profile_.total_ms, profile_.steps.size());
    add("<p>{} on {} ({}), {}. Medians of {} runs, with each step timed on its own.</p>",
        name_of(engine.precision), escaped(engine.device.to_string()),
        escaped(profile_.device_description), escaped(dims_text(profile_.dims)), profile_.runs);
  }

  void add_timeline() {
    add(R"(<svg height="44" viewBox="0 0 100 1" preserveAspectRatio="none">)");
    double start = 0;
    for (const ProfiledStep& step : profile_.steps) {
      add(R"(<rect x="{:.4f}" width="{:.4f}" height="1" fill="{}">)", percent(start),
          percent(step.ms), colour_of(op_text(step.info)));
      add("<title>Step {}: {}, {:.4g} ms\n{}</title></rect>", step.index,
          escaped(op_text(step.info)), step.ms, escaped(sources_text(step.info, kSourcesOnPage)));
      start += step.ms;
    }
    add(R"(</svg><div class="axis"><span>0</span><span>{:.4g} ms</span></div>)", profile_.total_ms);
  }

  void add_totals() {
    add(R"(<h2>By operator</h2><div class="scroll"><table><tr><th>Operator<th class="number">Steps)"
        R"(<th class="number">ms<th>Share<th class="number">GFLOP/s)");
    for (const OperatorTotal& total : profile_.totals) {
      add(R"(<tr><td>{}<td class="number">{}<td class="number">{:.4f}{}<td class="number">{})",
          escaped(total.op), total.steps, total.ms,
          share_cell(total.op, total.ms, profile_.totals.front().ms),
          rate_text(total.flops, total.ms));
    }
    add("</table></div>");
  }

  void add_steps(std::span<const ProfiledStep> steps) {
    double longest_ms = 0;
    for (const ProfiledStep& step : profile_.steps) {
      longest_ms = std::max(longest_ms, step.ms);
    }

    add(R"(<div class="scroll"><table><tr><th class="number">Step<th>Operator<th class="number">ms)"
        R"(<th>Share<th class="number">GFLOP/s<th class="number">GB/s<th>Pack<th>Result<th>Nodes)");
    for (const ProfiledStep& step : steps) {
      const StepInfo& info = step.info;
      add(R"(<tr><td class="number">{}<td>{}{}<td class="number">{:.4f}{})", step.label,
          escaped(op_text(info)), calls_text(step), step.ms,
          share_cell(op_text(info), step.ms, longest_ms));
      add(R"(<td class="number">{}<td class="number">{})", rate_text(step.flops, step.ms),
          rate_text(step.bytes, step.ms));
      add(R"(<td>{} {}<td>{}<td class="nodes">{})", escaped(info.pack), escaped(info.tactic),
          escaped(result_text(info)), escaped(sources_text(info, kSourcesOnPage)));
    }
    add("</table></div>");
  }

  void add_moves(std::vector<ProfiledStep> steps) {
    std::erase_if(steps, [](const ProfiledStep& step) {
      return step.info.kind != StepInfo::Kind::kConversion &&
             step.info.kind != StepInfo::Kind::kCopy;
    });
    double ms = 0;
    for (const ProfiledStep& step : steps) {
      ms += step.ms;
    }

    add("<h2>Conversions and copies</h2>");
    add("<p>{} step(s), {:.1f}% of the time, only change a layout, a type or a device.</p>",
        steps.size(), percent(ms));
    if (!steps.empty()) {
      add_steps(steps);
    }
  }

  void add_arena(bool on_device) {
    std::vector<ArenaBlock> blocks = profile_.arena;
    std::erase_if(blocks, [&](auto& block) { return block.on_device != on_device; });
    size_t top = 0;
    size_t sum = 0;
    for (const ArenaBlock& block : blocks) {
      top = std::max(top, block.offset + block.bytes);
      sum += block.bytes;
    }
    if (top == 0) {
      return;
    }

    add("<h2>The arena in {} memory</h2>", on_device ? "device" : "host");
    add("<p>{} hold {} blocks of {} in all. Steps run to the right and addresses upwards; "
        "a block has the colour of the step that makes it.</p>",
        size_text(top), blocks.size(), size_text(sum));
    add(R"(<div class="axis">{}</div>)", size_text(top));
    add(R"(<svg height="300" viewBox="0 0 {} 100" preserveAspectRatio="none">)",
        profile_.steps.size());
    for (const ArenaBlock& block : blocks) {
      add_block(block, 100.0 / static_cast<double>(top));
    }
    add(R"(</svg><div class="axis"><span>step 0</span><span>step {}</span></div>)",
        profile_.steps.size() - 1);
  }

  void add_block(const ArenaBlock& block, double scale) {
    const int last_of_all = static_cast<int>(profile_.steps.size()) - 1;
    const int first = std::clamp(block.first_step, 0, last_of_all);
    const int last = std::clamp(block.last_step, first, last_of_all);

    add(R"(<rect x="{}" width="{}" y="{:.4f}" height="{:.4f}" fill="{}">)", first, last - first + 1,
        100 - scale * static_cast<double>(block.offset + block.bytes),
        scale * static_cast<double>(block.bytes), colour_of(op_text(profile_.steps[first].info)));
    add("<title>{}\n{}, steps {} to {}</title></rect>", escaped(block.name), size_text(block.bytes),
        first, last);
  }

  const Profile& profile_;
  std::string html_;
};

}  // namespace

std::string profile_page(const Profile& profile) {
  return ProfilePage(profile).html();
}

}  // namespace mini_infer::cli
