// Times a plugin's tactics, once for each kind of node, and remembers the winner.
#pragma once

#include "host/planner/selection.h"
#include "host/planner/solo_call.h"

namespace mini_infer {

class Tuner {
 public:
  explicit Tuner(const Planning& planning) : planning_(planning) {}

  // The operands have their shapes, and their data where it is known. Returns "" if the plugin has
  // no tactics, or none that works.
  std::string best_tactic(Choice& choice, std::vector<Operand> operands);

  // The same for a plugin that is initialised already, and takes a tactic for each shape.
  std::string best_tactic_as_initialised(Choice& choice, std::vector<Operand> operands);

  void set_progress(size_t done, size_t total) { progress_ = {done, total}; }

 private:
  std::string look_up_or_race(Choice& choice, std::vector<Operand> operands, bool is_initialised);
  std::string key_of(const Choice& choice, const std::vector<Operand>& operands) const;
  std::string race(const Choice& choice, std::vector<Operand> operands,
                   const std::vector<std::string>& tactics, bool is_initialised) const;
  double time(const Choice& choice, const std::vector<Operand>& operands, const std::string& tactic,
              bool is_initialised) const;

  const Planning& planning_;
  std::map<std::string, std::string> winners_;
  std::pair<size_t, size_t> progress_;
};

// What tactics are told apart by: the number of elements in a step's first result.
int64_t result_size(const std::vector<Operand>& operands, size_t input_count);

// Whether a step is small enough to be timed at sizes that are only guessed. The factors multiply
// to its operations.
bool is_worth_a_guess(const std::vector<Operand>& operands, const Shape& factors,
                      const MemoryBudget& budget);

}  // namespace mini_infer
