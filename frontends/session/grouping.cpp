#include <algorithm>
#include <numeric>

#include "mini_infer/batch_rules.h"

namespace mini_infer {

std::vector<std::vector<size_t>> BatchRules::group(const std::vector<Size>& requests,
                                                   int64_t most_rows) const {
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return requests[index].length; });

  // The best runs are made of neighbours in that order. For the requests from each place on, this
  // finds their least cost, and where their first run then ends. In a tie the fuller run wins.
  std::vector<int64_t> cost(order.size() + 1, 0);
  std::vector<size_t> run_end(order.size());
  for (size_t start = order.size(); start-- > 0;) {
    cost[start] = INT64_MAX;
    int64_t rows = 0;
    for (size_t end = start + 1; end <= order.size(); ++end) {
      const Size& longest = requests[order[end - 1]];
      rows += longest.rows;
      const int64_t positions = rows * longest.length;

      const bool fits = joins_rows && rows <= most_rows && positions <= largest_run &&
                        (!mask.empty() || longest.length == requests[order[start]].length);
      if (!fits && end > start + 1) {
        break;
      }
      if (const int64_t total = cost_of_a_run + positions + cost[end]; total <= cost[start]) {
        cost[start] = total;
        run_end[start] = end;
      }
    }
  }

  std::vector<std::vector<size_t>> runs;
  for (size_t start = 0; start < order.size(); start = run_end[start]) {
    runs.emplace_back(order.begin() + start, order.begin() + run_end[start]);
  }
  return runs;
}

}  // namespace mini_infer
