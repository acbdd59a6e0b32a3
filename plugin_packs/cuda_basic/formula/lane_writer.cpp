#include "plugin_packs/cuda_basic/formula/lane_writer.h"

#include <algorithm>
#include <utility>

namespace mini_infer::cuda_packs::formula {
namespace {

std::string text_in_lane(const Code& code) {
  if (code.spread == Spread::kConsecutive) {
    return "(" + code.text + " + lane)";
  }
  return code.spread == Spread::kEach ? code.text + "[lane]" : code.text;
}

bool any_varies_in_row(const LaneWriter::Operands& operands) {
  return std::ranges::any_of(operands, &Code::varies_in_row);
}

}  // namespace

void LaneWriter::line(const std::string& statement) {
  text_ += std::string(2 * scopes_.size(), ' ') + statement + "\n";
}

std::string LaneWriter::fill_in(const std::string& pattern, const Operands& operands,
                                bool in_lane) const {
  std::string text;
  for (size_t place = 0; place < pattern.size(); ++place) {
    if (pattern[place] != '$') {
      text += pattern[place];
      continue;
    }
    const auto index = static_cast<size_t>(pattern[++place] - '0');
    if (index >= operands.size()) {
      throw NoKernel();
    }
    text += in_lane || is_in_lane_loop_ ? text_in_lane(operands[index]) : operands[index].text;
  }
  return text;
}

Code LaneWriter::define(const std::string& type, const std::string& pattern,
                        const Operands& operands) {
  if (std::ranges::all_of(operands, [&](const Code& x) { return spread_of(x) == Spread::kSame; })) {
    return define_once(type, pattern, operands, Spread::kSame);
  }
  const std::string value = fill_in(pattern, operands, true);
  return remember(type + value, [&] {
    const Code result =
        declare_like({.spread = Spread::kEach, .varies_in_row = any_varies_in_row(operands)}, type);
    line("FOR_LANES " + result.text + "[lane] = " + value + ";");
    return result;
  });
}

Code LaneWriter::define_once(const std::string& type, const std::string& pattern,
                             const Operands& operands, Spread spread) {
  const std::string value = fill_in(pattern, operands, false);
  return remember(type + value, [&] {
    const Code result{new_name(), spread, any_varies_in_row(operands)};
    line(type + " " + result.text + " = " + value + ";");
    return result;
  });
}

void LaneWriter::for_lanes(const std::string& pattern, const Operands& operands) {
  line("FOR_LANES " + fill_in(pattern, operands, true) + ";");
}

Code LaneWriter::loaded(const Code& code) {
  if (!code.is_address) {
    return code;
  }
  Code value = spread_of(code) == Spread::kConsecutive
                   ? define_once("auto", "load_lanes($0)", {code}, Spread::kEach)
                   : define(computed_type(code.stored), "widen(*$0)", {code});
  value.stored = code.stored;
  return value;
}

Code LaneWriter::remember(const std::string& key, const Part& part) {
  for (const auto& scope : scopes_) {
    if (const auto known = scope.find(key); known != scope.end()) {
      return known->second;
    }
  }
  const Code code = part();
  return scopes_.back()[key] = code;
}

LaneWriter::Block LaneWriter::write_block(const Part& part) {
  std::string outer = std::exchange(text_, "");
  scopes_.emplace_back();
  Code result = part();
  scopes_.pop_back();
  return {std::exchange(text_, std::move(outer)), std::move(result)};
}

Code LaneWriter::declare_like(const Code& model, const std::string& type) {
  Code variable = model;
  variable.text = new_name();
  const std::string element = model.is_address ? "const " + stored_type(model.stored) + "*" : type;
  line((model.spread == Spread::kEach ? "Lanes<" + element + ">" : element) + " " + variable.text +
       ";");
  return variable;
}

Code LaneWriter::choose(const Code& condition, const std::string& type, const Part& if_true,
                        const Part& if_false) {
  if (spread_of(condition) != Spread::kSame) {
    return choose_for_each_lane(condition, type, if_true, if_false);
  }

  const bool was_together = row_is_together_;
  row_is_together_ = was_together && !condition.varies_in_row;
  Block branches[] = {write_block(if_true), write_block(if_false)};
  row_is_together_ = was_together;

  const Code& first = branches[0].result;
  const Code& second = branches[1].result;
  if (!first.is_address || !second.is_address || first.stored != second.stored ||
      spread_of(first) != spread_of(second)) {
    for (Block& branch : branches) {
      const Block load = write_block([&] { return loaded(branch.result); });
      branch = {branch.text + load.text, load.result};
    }
  }

  const Code result =
      declare_like({.spread = std::max(spread_of(first), spread_of(second)),
                    .varies_in_row = any_varies_in_row({condition, first, second}),
                    .stored = first.stored == second.stored ? first.stored : DataType::kUndefined,
                    .is_address = first.is_address},
                   type);
  const bool is_array = result.spread == Spread::kEach;
  for (const Block& branch : branches) {
    line(&branch == branches ? fill_in("if ($0) {", {condition}, false) : "} else {");
    text_ += branch.text;
    line(fill_in(is_array ? "  FOR_LANES $0 = $1;" : "  $0 = $1;", {result, branch.result},
                 is_array));
  }
  line("}");
  return result;
}

Code LaneWriter::choose_for_each_lane(const Code& condition, const std::string& type,
                                      const Part& if_true, const Part& if_false) {
  is_in_lane_loop_ = true;
  const Block body = write_block([&] { return choose(condition, type, if_true, if_false); });
  is_in_lane_loop_ = false;

  Code model = body.result;
  model.spread = Spread::kEach;
  const Code result = declare_like(model, type);
  line("FOR_LANES {");
  text_ += body.text;
  line(fill_in("  $0 = $1;", {result, body.result}, true));
  line("}");
  return result;
}

}  // namespace mini_infer::cuda_packs::formula
