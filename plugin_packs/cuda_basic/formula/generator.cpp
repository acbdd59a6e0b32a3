#include "plugin_packs/cuda_basic/formula/generator.h"

#include <algorithm>
#include <bit>

#include "plugin_packs/common/onnx/movement.h"
#include "plugin_packs/cuda_basic/formula/prelude.h"

namespace mini_infer::cuda_packs::formula {
namespace {

using sdk::concat;

constexpr int kWarpThreads = 32;
constexpr int kUsualBlockThreads = 256;
constexpr int kMostBlockThreads = 1024;

// More would take too many registers.
constexpr int kMostEarlyLoads = 6;

// Branches within branches could multiply a formula's code without end.
constexpr int kMostVisitedTerms = 4096;

template <class T>
std::vector<T> reordered(const std::vector<T>& items, const std::vector<int>& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) {
    result.push_back(items[axis]);
  }
  return result;
}

// A model that casts to 16 bits has asked for more before that.
bool narrows(const Expression& expression) {
  return std::ranges::any_of(expression.terms, [&](const Term& term) {
    return term.function == "Cast" && sdk::is_16_bit_float(term.type) &&
           is_float(expression.operand(term).type);
  });
}

class Generator {
 public:
  Generator(const Expression& expression, const std::vector<Storage>& storages,
            const Tiling& tiling)
      : expression_(expression),
        storages_(storages),
        tiling_(tiling),
        indices_(writer_, tiling.lanes, tiling.assume) {}

  Source run() && {
    source_.lanes = tiling_.lanes;
    source_.readings.resize(expression_.input_count);
    const Coordinates place = tiling_.rows ? place_in_rows() : place_in_order();

    std::vector<Code> offsets;
    offsets.reserve(expression_.outputs.size());
    for (size_t index = 0; index < expression_.outputs.size(); ++index) {
      offsets.push_back(offset_in(output_storage(index), expression_.shape(), place));
    }
    own_offset_ = offsets.front().text;
    writer_.line("wait_for_previous_kernel();");

    // Every load comes before the first store, since an output may overwrite an input.
    std::vector<Code> results;
    results.reserve(offsets.size());
    for (const int output : expression_.outputs) {
      results.push_back(writer_.loaded(element(output, place)));
    }
    if (tiling_.rows) {
      writer_.line(tiling_.rows->axis ? "if (!is_inside) return;" : "if (member != 0) return;");
    }
    for (size_t index = 0; index < results.size(); ++index) {
      store(index, offsets[index], results[index]);
    }

    source_.sizes = indices_.arguments();
    source_.assumed_multiples = indices_.assumed_multiples();
    source_.text = whole_text();
    return std::move(source_);
  }

 private:
  const Storage& output_storage(size_t index) const {
    return storages_[expression_.input_count + index];
  }

  Spread lane_spread() const { return tiling_.lanes > 1 ? Spread::kConsecutive : Spread::kSame; }

  // Where a thread works

  Coordinates place_of(const Coordinate& index, const std::vector<int>& order) {
    const Coordinates digits = indices_.split(index, reordered(expression_.shape(), order));
    Coordinates place(expression_.shape().size());
    for (size_t digit = 0; digit < order.size(); ++digit) {
      place[order[digit]] = digits[digit];
    }
    return place;
  }

  void leave_unless_below(const std::string& index, const Size& bound) {
    writer_.line(concat("if (", index, " >= ", indices_.argument(bound).text, ") return;"));
  }

  Coordinates place_in_order() {
    source_.block_threads = kUsualBlockThreads;
    writer_.line(concat("const int thread = blockIdx.x * ", kUsualBlockThreads, " + threadIdx.x;"));

    const Sizes shape = reordered(expression_.shape(), tiling_.order);
    const std::span<const Size> run = std::span(shape).subspan(tiling_.crossing.value_or(-1) + 1);
    if (!indices_.is_multiple_of_lanes(product(run))) {
      throw NoKernel();
    }
    if (tiling_.crossing) {
      write_crossing_index(shape, *tiling_.crossing);
    } else {
      source_.threads = {{product(shape), tiling_.lanes}};
      writer_.line("const int index = thread * kLanes;");
    }
    leave_unless_below("index", product(shape));
    return place_of({{"index", lane_spread()}}, tiling_.order);
  }

  // A few threads write one sector of memory, and the next few move on along the crossing axis. So
  // a warp both reads and writes whole sectors, without a tile in shared memory.
  void write_crossing_index(std::span<const Size> shape, int crossing) {
    const int width = std::max(2, 8 / tiling_.lanes);
    const int piece = width * tiling_.lanes;
    const Size run = product(shape.subspan(crossing + 1));
    source_.threads = {{product(shape.first(crossing + 1))}, {run, piece}, {{width}}};

    const std::string across = indices_.argument(shape[crossing]).text;
    const std::string pieces = indices_.argument(run, piece).text;
    writer_.line(concat("const int strip = thread / ", width, " / ", across, ";"));
    writer_.line(concat("const int outer = strip / ", pieces, ";"));
    writer_.line(concat("const int line = thread / ", width, " + (outer - strip) * ", across, ";"));
    writer_.line(concat("const int column = (strip - outer * ", pieces, ") * ", piece,
                        " + thread % ", width, " * kLanes;"));
    leave_unless_below("line", source_.threads.front().size);
    leave_unless_below("column", run);
    writer_.line(concat("const int index = line * ", indices_.argument(run).text, " + column;"));
  }

  Coordinates place_in_rows() {
    const Rows& rows = *tiling_.rows;
    const int vectors = rows.length / tiling_.lanes;
    team_ = vectors <= kWarpThreads ? static_cast<int>(std::bit_ceil<unsigned>(vectors))
                                    : (vectors + kWarpThreads - 1) / kWarpThreads * kWarpThreads;
    if (team_ > kMostBlockThreads) {
      throw NoKernel();
    }

    std::vector<int> order = tiling_.order;
    std::erase(order, rows.axis.value_or(-1));
    const Size row_count = product(reordered(expression_.shape(), order));
    source_.threads = {{row_count}, {{team_}}};
    source_.block_threads = team_ > kWarpThreads ? team_ : kUsualBlockThreads / 2;

    // A team's spare threads repeat its first column, and count for nothing.
    writer_.line(concat("const int row = blockIdx.x * ", source_.block_threads / team_,
                        " + threadIdx.x / ", team_, ";"));
    writer_.line(concat("const int member = threadIdx.x % ", team_, ";"));
    writer_.line(concat("const bool is_inside = member < ", vectors, ";"));
    writer_.line("const int column = is_inside ? member * kLanes : 0;");
    leave_unless_below("row", row_count);

    Coordinates place = place_of({{"row"}}, order);
    if (rows.axis) {
      place[*rows.axis] = column();
    }
    return place;
  }

  Coordinate column() const { return {{"column", lane_spread(), true}}; }

  // Memory

  Code offset_in(const Storage& storage, const Sizes& shape, const Coordinates& place) {
    const std::vector<int> order = storage.order(static_cast<int>(shape.size()));
    const Code offset =
        indices_.value_of(indices_.flatten(reordered(place, order), reordered(shape, order)));
    source_.scattered_accesses += is_scattered(offset) ? 1 : 0;
    return offset;
  }

  bool is_scattered(const Code& offset) const {
    return writer_.is_in_lane_loop() || offset.spread == Spread::kEach;
  }

  Code address_of(const Term& input, const Coordinates& place) {
    const Storage& storage = storages_[input.code];
    const Code offset = offset_in(storage, input.shape, place);
    Reading& reading = source_.readings[input.code];
    reading.spread = std::max(reading.spread, is_scattered(offset) ? Spread::kEach : offset.spread);
    reading.is_in_place = reading.is_in_place && offset.text == own_offset_ && !tiling_.rows;

    const std::string type = "const " + stored_type(storage.type) + "*";
    const std::string pattern = concat("x", input.code, " + $0");
    Code address = writer_.spread_of(offset) == Spread::kConsecutive
                       ? writer_.define_once(type, pattern, {offset}, Spread::kConsecutive)
                       : writer_.define(type, pattern, {offset});
    address.stored = storage.type;
    address.is_address = true;
    return address;
  }

  // A float32 of the model that the precision stores in 16 bits must stay finite.
  static std::string conversion(DataType in_model, DataType stored) {
    const bool saturates = in_model == DataType::kFloat32 && is_16_bit_float(stored);
    return concat(saturates ? "saturate<" : "cast<", stored_type(stored), ">");
  }

  void store(size_t index, const Code& offset, const Code& value) {
    const DataType stored = output_storage(index).type;
    const std::string converted =
        conversion(expression_.terms[expression_.outputs[index]].type, stored) + "($1)";
    if (offset.spread != Spread::kConsecutive) {
      const std::string statement = concat("y", index, "[$0] = ", converted);
      return writer_.for_lanes(
          offset.spread == Spread::kSame ? "if (lane == 0) " + statement : statement,
          {offset, value});
    }
    const Code lanes{writer_.new_name(), Spread::kEach};
    writer_.line(concat("Lanes<", stored_type(stored), "> ", lanes.text, ";"));
    writer_.for_lanes("$0 = " + converted, {lanes, value});
    writer_.line(concat("store_lanes(y", index, " + ", offset.text, ", ", lanes.text, ");"));
  }

  // Terms

  Code element(int index, const Coordinates& place) {
    return writer_.remember(concat("term ", index, " at ", key_of(place)), [&] {
      if (++source_.visited_terms > kMostVisitedTerms) {
        throw NoKernel();
      }
      return write_term(expression_.terms[index], place);
    });
  }

  Code write_term(const Term& term, Coordinates place) {
    switch (term.kind) {
      case Term::kInput:
        return address_of(term, place);
      case Term::kNumber:
        return {spell_number(term)};
      case Term::kFunction:
        return write_function(term, place);
      case Term::kConcat:
        return write_parts(term, place, 0, static_cast<int>(term.operands.size()));
      case Term::kPad:
        return write_pad(term, place);
      case Term::kGather:
        return write_gather(term, place);
      case Term::kGatherElements:
        place[term.code] = gathered_index(term, place);
        break;
      case Term::kReduce:
        return write_reduction(term, place);
      case Term::kReshape:
        place = indices_.reshape(place, term.shape, expression_.operand(term).shape);
        break;
      case Term::kTranspose: {
        const Coordinates permuted = place;
        for (int axis = 0; axis < term.rank(); ++axis) {
          place[term.steps[axis]] = permuted[axis];
        }
        break;
      }
      case Term::kSlice:
        for (int axis = 0; axis < term.rank(); ++axis) {
          place[axis] = indices_.advance(place[axis], term.starts[axis], term.steps[axis]);
        }
        break;
    }
    return element(term.operands[0], place);
  }

  Code write_function(const Term& term, const Coordinates& place) {
    const auto element_of = [&](int operand) {
      return element(operand,
                     indices_.broadcast(place, term.shape, expression_.terms[operand].shape));
    };

    // A norm's scale and bias then arrive while its row is reduced.
    for (const int operand : term.operands) {
      if (tiling_.rows && expression_.input_count <= kMostEarlyLoads &&
          expression_.terms[operand].kind == Term::kInput) {
        writer_.loaded(element_of(operand));
      }
    }

    LaneWriter::Operands operands;
    std::ranges::transform(term.operands, std::back_inserter(operands), element_of);
    if (term.function == "Identity") {
      return operands.front();
    }
    for (Code& operand : operands) {
      operand = writer_.loaded(operand);
    }

    // A value that memory has rounded can equal a number only if that is rounded too.
    for (int side = 0; is_comparison(term) && operands.size() == 2 && side < 2; ++side) {
      const Term& number = expression_.operand(term, side);
      const DataType stored = operands[1 - side].stored;
      if (number.kind == Term::kNumber && is_16_bit_float(stored)) {
        operands[side].text =
            concat("widen(", conversion(number.type, stored), "(", operands[side].text, "))");
      }
    }
    return writer_.define(computed_type(term.type),
                          spell_function(term, expression_.operand(term).type), operands);
  }

  // A binary search among the parts from `first` up to `last`.
  Code write_parts(const Term& term, const Coordinates& place, int first, int last) {
    if (last - first == 1) {
      Coordinates within = place;
      within[term.code] = indices_.rewind(place[term.code], term.starts[first]);
      return element(term.operands[first], within);
    }
    const int middle = (first + last) / 2;
    return writer_.choose(
        indices_.is_below(place[term.code], term.starts[middle]), computed_type(term.type),
        [&] { return write_parts(term, place, first, middle); },
        [&] { return write_parts(term, place, middle, last); });
  }

  Code write_pad(const Term& term, Coordinates place) {
    const Sizes& shape = expression_.operand(term).shape;
    std::optional<Code> is_inside;
    for (int axis = 0; axis < term.rank(); ++axis) {
      if (!term.starts[axis].is(0) || shape[axis] != term.shape[axis]) {
        place[axis] = indices_.rewind(place[axis], term.starts[axis]);
        const Code here = indices_.is_below(place[axis], shape[axis]);
        is_inside = is_inside ? writer_.define("bool", "$0 && $1", {*is_inside, here}) : here;
      }
    }

    const auto inner = [&] { return element(term.operands[0], place); };
    const auto filler = [&] {
      return element(term.operands[1], Coordinates(expression_.operand(term, 1).rank()));
    };
    return is_inside ? writer_.choose(*is_inside, computed_type(term.type), inner, filler)
                     : inner();
  }

  // `place` is in the indices.
  Coordinate gathered_index(const Term& term, const Coordinates& place) {
    source_.may_fault = true;
    const Code index = writer_.loaded(element(term.operands[1], place));
    const Code size = indices_.argument(expression_.operand(term).shape[term.code]);
    return {writer_.define("int", "checked_index($0, $1, fault)", {index, size})};
  }

  Code write_gather(const Term& term, Coordinates place) {
    const auto first = place.begin() + term.code;
    const auto last = first + expression_.operand(term, 1).rank();
    const Coordinate index = gathered_index(term, {first, last});
    place.insert(place.erase(first, last), index);
    return element(term.operands[0], place);
  }

  Code write_reduction(const Term& term, Coordinates place) {
    const auto varies = [](const Coordinate& each) { return each.source.varies_in_row; };
    if (!tiling_.rows || !writer_.row_is_together() || std::ranges::any_of(place, varies)) {
      throw NoKernel();
    }
    place[term.code] = column();
    const Code value = writer_.loaded(element(term.operands[0], place));

    const Term identity{.type = DataType::kFloat32,
                        .code = std::bit_cast<int64_t>(term.function == "Add"   ? 0.0
                                                       : term.function == "Max" ? -HUGE_VAL
                                                                                : HUGE_VAL)};
    const std::string merge = spell_function(term, term.type);
    const Code total{writer_.new_name()};
    writer_.line(concat("float ", total.text, " = ", spell_number(identity), ";"));
    writer_.for_lanes("if (is_inside) $0 = " + merge, {total, value});
    return writer_.define(
        "float",
        concat("across_row<", team_, ">($2, [](float a, float b) { return ", merge, "; })"),
        {{"a"}, {"b"}, total});
  }

  std::string whole_text() const {
    std::string parameters;
    for (int index = 0; index < expression_.input_count; ++index) {
      parameters += concat("const ", stored_type(storages_[index].type), "* x", index, ", ");
    }
    bool is_coarse = !narrows(expression_);
    for (size_t index = 0; index < expression_.outputs.size(); ++index) {
      parameters += concat(stored_type(output_storage(index).type), "* y", index, ", ");
      is_coarse = is_coarse && is_16_bit_float(output_storage(index).type);
    }
    parameters += "IndexFault* fault";
    for (size_t index = 0; index < source_.sizes.size(); ++index) {
      parameters += concat(", Size s", index);
    }

    return concat("constexpr int kLanes = ", tiling_.lanes,
                  ";\nconstexpr bool kIsCoarse = ", is_coarse ? "true;" : "false;", kPrelude,
                  "\nextern \"C\" __global__ void __launch_bounds__(", source_.block_threads,
                  ")\nformula(", parameters, ") {\n", writer_.text(), "}\n");
  }

  const Expression& expression_;
  const std::vector<Storage>& storages_;
  const Tiling& tiling_;
  LaneWriter writer_;
  IndexWriter indices_;
  Source source_;
  std::string own_offset_;
  int team_ = 0;
};

}  // namespace

std::vector<int> Storage::order(int rank) const {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return channels_last ? onnx_ops::moving_channels(rank, true) : axes;
}

Source generate(const Expression& expression, const std::vector<Storage>& storages,
                const Tiling& tiling) {
  return Generator(expression, storages, tiling).run();
}

}  // namespace mini_infer::cuda_packs::formula
