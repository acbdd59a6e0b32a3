#include "kernels/cpu/narrow/packed_product.h"
#include "plugin_packs/common/cpu/chosen_rows.h"

namespace mini_infer::cpu {
namespace {

class PackedLinear : public sdk::CPUPlugin<PackedLinear, onnx_ops::PackedLinearParam> {
 public:
  bool accept(sdk::Node node) {
    const sdk::DataType dtype = node.input(Param::kScales).dtype();
    scale_type_ = dtype == sdk::DataType::kBFloat16  ? ScaleType::kBFloat16
                  : dtype == sdk::DataType::kFloat16 ? ScaleType::kFloat16
                                                     : ScaleType::kFloat32;
    return true;
  }

  static void formats(sdk::Formats& formats) {
    formats.add().packed(Param::kWeights).packed(Param::kScales).packed(Param::kZeroPoints);
  }

  void initialize(const sdk::Setup& setup) {
    format_ = {.depth = setup.input(Param::kData).dim(-1),
               .columns = param().columns,
               .bits = param().bits,
               .block_size = param().block_size,
               .has_zero_points = setup.has_input(Param::kZeroPoints),
               .scale_type = scale_type_};
    if (!param().levels.empty()) {
      std::ranges::copy(param().levels, format_.levels.emplace().begin());
    }

    const std::string packing = sdk::concat("stripes.", name_of(active_instruction_set()));
    weights_ = setup.pack<uint32_t>(MI_WHOLE_NODE, packing, param().matrices * format_.size(),
                                    [&](uint32_t* packed) { pack_matrices(setup, packed); });
  }

  ChosenRows configure(const sdk::Setup& setup) const {
    const ChosenRows rows(setup);
    setup.reserve_workspace(rows.workspace_bytes() + packed_workspace_bytes(format_, rows.rows(),
                                                                            param().may_round_input,
                                                                            setup.thread_count()));
    return rows;
  }

  void enqueue(const sdk::Call& call, const ChosenRows& rows) const {
    rows.for_each_group(call, param().matrices, [&](const ChosenRows::Group& group) {
      multiply_packed(format_,
                      {.input = group.input,
                       .rows = group.rows,
                       .weights = weights_ + group.matrix * format_.size(),
                       .bias = group.bias,
                       .output = group.output,
                       .workspace = group.workspace,
                       .may_round_input = param().may_round_input},
                      parallel_of(call));
    });
  }

 private:
  void pack_matrices(const sdk::Setup& setup, uint32_t* packed) const {
    const sdk::Tensor codes = setup.original(Param::kWeights);
    const int64_t column_bytes = codes.size() / (param().matrices * format_.columns);
    const sdk::Tensor given = setup.original(Param::kScales);
    const bool is_wide = scale_type_ == ScaleType::kFloat32;
    const auto floats = is_wide ? given.to_vector<float>() : std::vector<float>();
    const auto scales_from = [&](int64_t block) -> const void* {
      if (is_wide) {
        return &floats[block];
      }
      return static_cast<const uint16_t*>(given.raw()) + block;
    };
    const auto zero_points = format_.has_zero_points
                                 ? setup.original(Param::kZeroPoints).to_vector<float>()
                                 : std::vector<float>();

    for (int64_t matrix = 0; matrix < param().matrices; ++matrix) {
      const int64_t column = matrix * format_.columns;
      const int64_t block = column * format_.blocks();
      const ColumnCodes source{codes.data<uint8_t>() + column * column_bytes, column_bytes,
                               scales_from(block),
                               zero_points.empty() ? nullptr : &zero_points[block]};
      pack_codes(format_, source, packed + matrix * format_.size(), parallel_of(setup));
    }
  }

  ScaleType scale_type_ = ScaleType::kFloat32;
  PackedFormat format_;
  const uint32_t* weights_ = nullptr;
};

REGISTER_PLUGIN(PackedLinear, onnx_ops::kStockDomain, onnx_ops::kPackedLinear.type);

}  // namespace
}  // namespace mini_infer::cpu
