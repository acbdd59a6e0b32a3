#include "plugin_packs/cuda_basic/formula/scheduler.h"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/types.h"

namespace mini_infer::cuda_packs::formula {
namespace {

constexpr int kMostLanes = 8;

// Beyond this a kernel takes long to compile, and runs out of registers.
constexpr int kMostTermsInKernel = 256;

std::optional<Source> try_to_generate(const Expression& expression,
                                      const std::vector<Storage>& storages, const Tiling& tiling) {
  try {
    return generate(expression, storages, tiling);
  } catch (const NoKernel&) {
    return std::nullopt;
  }
}

bool is_at_least(const Size& size, int64_t least) {
  return !size.symbols.empty() || size.factor >= least;
}

}  // namespace

std::optional<Scheduler> Scheduler::of(Expression expression) {
  Scheduler scheduler(std::move(expression));
  if (std::ranges::count(scheduler.expression_.terms, Term::kReduce, &Term::kind) == 0) {
    return scheduler.has_kernel() ? std::optional(std::move(scheduler)) : std::nullopt;
  }
  for (const Rows& rows : scheduler.possible_rows()) {
    scheduler.rows_ = rows;
    if (scheduler.has_kernel()) {
      return scheduler;
    }
  }
  return std::nullopt;
}

std::vector<Rows> Scheduler::possible_rows() const {
  const Sizes& shape = expression_.shape();
  std::optional<Size> length;
  bool has_only_totals = true;
  for (const Term& term : expression_.terms) {
    if (term.kind == Term::kReduce) {
      const Size& own = expression_.operand(term).shape[term.code];
      if (!own.symbols.empty() || own.factor < 2 || own.factor > INT32_MAX ||
          length.value_or(own) != own) {
        return {};
      }
      length = own;
      has_only_totals = has_only_totals && product(term.shape) == product(shape);
    }
  }

  const auto count = static_cast<int>(length->factor);
  if (has_only_totals) {
    return {{count}};
  }
  std::vector<Rows> rows;
  for (const int axis : {rank() - 1, 1}) {
    if (0 <= axis && axis < rank() && shape[axis] == *length) {
      rows.push_back({count, axis});
    }
  }
  return rows;
}

int Scheduler::row_lanes() const {
  return std::gcd(rows_->length, kMostLanes);
}

std::vector<Storage> Scheduler::alike(bool reads_channels_last, bool writes_channels_last) const {
  std::vector<Storage> storages(expression_.input_count, {.channels_last = reads_channels_last});
  storages.insert(storages.end(), expression_.outputs.size(),
                  {.channels_last = writes_channels_last});
  return storages;
}

bool Scheduler::has_kernel() const {
  const Tiling tiling{
      .lanes = rows_ ? row_lanes() : 1, .order = Storage().order(rank()), .rows = rows_};
  const std::optional<Source> source = try_to_generate(expression_, alike(false, false), tiling);
  return source && source->visited_terms <= kMostTermsInKernel;
}

bool Scheduler::can_write(bool channels_last) const {
  if (channels_last && rank() < 3) {
    return false;
  }
  return !rows_ || !rows_->axis ||
         *rows_->axis == Storage{.channels_last = channels_last}.order(rank()).back();
}

// As if every size were a multiple of the lanes, so that only the order of the axes shows.
std::vector<Reading> Scheduler::readings(const std::vector<Storage>& storages,
                                         std::vector<int> order) const {
  const Tiling tiling{rows_ ? std::max(row_lanes(), 2) : 2, Assume::kEverything, std::move(order),
                      rows_};
  const std::optional<Source> source = try_to_generate(expression_, storages, tiling);
  return source ? source->readings : std::vector<Reading>(expression_.input_count);
}

std::vector<std::optional<bool>> Scheduler::best_layouts(bool writes_channels_last) const {
  const std::vector<int> order = Storage{.channels_last = writes_channels_last}.order(rank());
  const std::vector<Reading> linear = readings(alike(false, writes_channels_last), order);
  const std::vector<Reading> last = readings(alike(true, writes_channels_last), order);

  std::vector<std::optional<bool>> layouts(expression_.input_count);
  for (size_t input = 0; input < layouts.size(); ++input) {
    if (linear[input].spread != last[input].spread) {
      layouts[input] = last[input].spread < linear[input].spread;
    }
  }
  return layouts;
}

// The axis along which some input lies that the lanes would otherwise read far apart.
std::optional<int> Scheduler::crossing(const std::vector<Storage>& storages,
                                       const std::vector<int>& order) const {
  const std::vector<Reading> plain = readings(storages, order);
  if (std::ranges::count(plain, Spread::kEach, &Reading::spread) == 0) {
    return std::nullopt;
  }

  Size run;
  for (int place = rank() - 1; place >= 0; --place) {
    const Size& size = expression_.shape()[order[place]];
    if (is_at_least(run, kMostLanes) && is_at_least(size, 4)) {
      std::vector<int> turned = order;
      std::rotate(turned.begin() + place, turned.begin() + place + 1, turned.end());
      const std::vector<Reading> crossed = readings(storages, turned);
      for (size_t input = 0; input < plain.size(); ++input) {
        if (plain[input].spread == Spread::kEach && crossed[input].spread == Spread::kConsecutive) {
          return place;
        }
      }
    }
    run = run * size;
  }
  return std::nullopt;
}

std::vector<Source> Scheduler::sources(const std::vector<Storage>& storages) const {
  Tiling tiling{.order = storages[expression_.input_count].order(rank()), .rows = rows_};
  if (rows_) {
    tiling.lanes = row_lanes();
    return {generate(expression_, storages, tiling)};
  }
  tiling.crossing = crossing(storages, tiling.order);

  size_t narrowest = sizeof(int64_t);
  for (const Storage& storage : storages) {
    narrowest = std::min(narrowest, size_of(storage.type));
  }

  // Fewer lanes are better only if they fit the sizes better.
  std::vector<Source> sources;
  tiling.assume = Assume::kOpenSizes;
  for (tiling.lanes = std::min<int>(cuda::kVectorBytes / narrowest, kMostLanes);
       tiling.lanes > 1 && (sources.empty() || sources[0].scattered_accesses > 0);
       tiling.lanes /= 2) {
    std::optional<Source> source = try_to_generate(expression_, storages, tiling);
    if (source && (sources.empty() || source->scattered_accesses < sources[0].scattered_accesses)) {
      sources = {std::move(*source)};
    }
  }

  if (sources.empty() || !sources[0].assumed_multiples.empty()) {
    tiling.lanes = 1;
    sources.push_back(generate(expression_, storages, tiling));
  }
  return sources;
}

}  // namespace mini_infer::cuda_packs::formula
