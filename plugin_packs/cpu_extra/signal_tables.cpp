// The tables that spectrograms use: window functions and mel filters.
#include <cmath>
#include <numbers>

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

struct TableParam {
  int64_t output_datatype = MI_FLOAT32;

  void fields(Fields& field) { field("output_datatype", output_datatype); }
};

void store_table(const Call& call, const std::vector<double>& table) {
  cpu::cast_kernel(ScalarType::kFloat64, scalar_type(call.output()))(
      call.output().raw(), std::ssize(table), table.data());
}

struct CosineWindowParam : TableParam {
  bool periodic = true;
  float alpha = 0.54F;  // These two are Hamming's, from version 29.
  float beta = 0.46F;

  void fields(Fields& field) {
    TableParam::fields(field);
    field("periodic", periodic);
    field("alpha", alpha);
    field("beta", beta);
  }
};

class CosineWindow : public MovingPlugin<CosineWindow, CosineWindowParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const CosineWindowParam& param) {
    node.set_output(0, type_from_code(param.output_datatype), {size_from(node, 0)});
  }

  bool accept(Node node) {
    if (node.is("HannWindow")) {
      terms_ = {0.5, 0.5};
    } else if (node.is("BlackmanWindow")) {
      terms_ = {0.42, 0.5, 0.08};
    } else if (node.version() < 29) {
      terms_ = {25.0 / 46, 21.0 / 46};
    } else {
      terms_ = {param().alpha, param().beta};
    }
    return true;
  }

  void enqueue(const Call& call) const {
    std::vector<double> table(call.output().size());
    const auto period = static_cast<double>(table.size() - (param().periodic ? 0 : 1));
    for (size_t i = 0; i < table.size(); ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      table[i] = terms_[0] - terms_[1] * std::cos(angle) + terms_[2] * std::cos(2 * angle);
    }
    store_table(call, table);
  }

 private:
  std::array<double, 3> terms_{};
};

REGISTER_PLUGIN(CosineWindow, "", "BlackmanWindow").versions(17);
REGISTER_PLUGIN(CosineWindow, "", "HammingWindow").versions(17);
REGISTER_PLUGIN(CosineWindow, "", "HannWindow").versions(17);

class MelWeightMatrix : public MovingPlugin<MelWeightMatrix, TableParam> {
 public:
  enum Input { kFilters, kDftLength, kSampleRate, kLowest, kHighest };
  static constexpr int kFirstSetting = 0;

  static void infer_output_shapes(ShapeContext& node, const TableParam& param) {
    for (const int input : {kSampleRate, kLowest, kHighest}) {
      require_scalar(node, input);
    }
    const std::optional<Dim> length = known_integer(node, kDftLength);
    node.require(length.value_or(0) >= 0, "dft_length is negative");
    node.set_output(0, type_from_code(param.output_datatype),
                    {length ? *length / 2 + 1 : node.late_dim(), size_from(node, kFilters)});
  }

  // Each filter is a triangle from one edge over the next to the one after.
  static void enqueue(const Call& call) {
    const int64_t bins = call.output().dim(0);
    const int64_t filters = call.output().dim(1);
    std::vector<double> table(bins * filters);

    for (int64_t filter = 0; filter < filters; ++filter) {
      const double left = edge(call, filter);
      const double top = edge(call, filter + 1);
      const double right = edge(call, filter + 2);
      for (int64_t bin = 0; bin < bins; ++bin) {
        const auto x = static_cast<double>(bin);
        const double slope = x < top ? (x - left) / (top - left) : (right - x) / (right - top);
        table[bin * filters + filter] = x == top ? 1 : left <= x && x < right ? slope : 0;
      }
    }
    store_table(call, table);
  }

 private:
  // The edges are evenly spaced in log(1 + hertz / 700). Returns one's bin.
  static double edge(const Call& call, int64_t index) {
    constexpr double kCorner = 700;
    const auto number = [&](int input) { return call.input(input).scalar<double>(); };
    const double low = std::log1p(number(kLowest) / kCorner);
    const double high = std::log1p(number(kHighest) / kCorner);
    const double hertz = kCorner * std::expm1(low + (high - low) * static_cast<double>(index) /
                                                        (number(kFilters) + 2));
    return std::floor((number(kDftLength) + 1) * hertz / number(kSampleRate));
  }
};

REGISTER_PLUGIN(MelWeightMatrix, "", "MelWeightMatrix").versions(17).inputs(5);

}  // namespace
}  // namespace mini_infer::cpu_packs
