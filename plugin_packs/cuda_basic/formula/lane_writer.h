// Writes the statements of a kernel in which each thread makes several neighbouring elements, its
// lanes. What the lanes have in common is computed once, and so is whatever is asked for twice.
#pragma once

#include <functional>
#include <map>

#include "plugin_packs/cuda_basic/formula/spelling.h"

namespace mini_infer::cuda_packs::formula {

// How a variable differs between a thread's lanes.
enum class Spread {
  kSame,
  kConsecutive,  // It holds the first lane's index or address, which is aligned to all the lanes.
  kEach,         // It is an array.
};

// A variable or a number in the kernel.
struct Code {
  std::string text;
  Spread spread = Spread::kSame;
  bool varies_in_row = false;  // between the threads that reduce one row

  // Of a value that comes straight from memory. It stays an address until it is needed, so that
  // branches which only read different places can share one load.
  DataType stored = DataType::kUndefined;
  bool is_address = false;
};

class LaneWriter {
 public:
  using Operands = std::vector<Code>;
  using Part = std::function<Code()>;

  const std::string& text() const { return text_; }
  void line(const std::string& statement);

  // Inside a loop over the lanes, everything is the same.
  bool is_in_lane_loop() const { return is_in_lane_loop_; }
  Spread spread_of(const Code& code) const {
    return is_in_lane_loop_ ? Spread::kSame : code.spread;
  }

  // Whether all the threads of a row get here.
  bool row_is_together() const { return row_is_together_; }

  // The pattern has $0 and so on for the operands.
  Code define(const std::string& type, const std::string& pattern, const Operands& operands);

  // From the operands' first lanes, for a result that is known to have this spread.
  Code define_once(const std::string& type, const std::string& pattern, const Operands& operands,
                   Spread spread);

  // Runs the statement for each lane.
  void for_lanes(const std::string& pattern, const Operands& operands);

  Code loaded(const Code& code);

  // Only the part that is chosen runs.
  Code choose(const Code& condition, const std::string& type, const Part& if_true,
              const Part& if_false);

  // Writes the part only if no enclosing block has one under this key.
  Code remember(const std::string& key, const Part& part);

  std::string new_name() { return "v" + std::to_string(names_++); }

 private:
  struct Block {
    std::string text;
    Code result;
  };

  Block write_block(const Part& part);
  Code choose_for_each_lane(const Code& condition, const std::string& type, const Part& if_true,
                            const Part& if_false);
  Code declare_like(const Code& model, const std::string& type);
  std::string fill_in(const std::string& pattern, const Operands& operands, bool in_lane) const;

  std::string text_;
  std::vector<std::map<std::string, Code>> scopes_{1};
  int names_ = 0;
  bool is_in_lane_loop_ = false;
  bool row_is_together_ = true;
};

}  // namespace mini_infer::cuda_packs::formula
