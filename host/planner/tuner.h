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

  void set_progress(size_t done, size_t total) { progress_ = {done, total}; }

 private:
  std::string key_of(const Choice& choice, const std::vector<Operand>& operands) const;
  std::string race(const Choice& choice, std::vector<Operand> operands,
                   const std::vector<std::string>& tactics) const;
  double time(const Choice& choice, const std::vector<Operand>& operands,
              const std::string& tactic) const;

  const Planning& planning_;
  std::map<std::string, std::string> winners_;
  std::pair<size_t, size_t> progress_;
};

}  // namespace mini_infer
