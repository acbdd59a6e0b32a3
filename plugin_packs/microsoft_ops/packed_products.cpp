// MatMulNBits and MatMulBnb4. Constant weights stay packed. Others are dequantised in each run.
#include <bit>
#include <numeric>

#include "plugin_packs/common/onnx/packed_linear.h"
#include "plugin_packs/microsoft_ops/codes.h"

namespace mini_infer::microsoft_ops {
namespace {

struct BlockedMatrixParam {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block_size = 0;

  void fields(Fields& field) {
    field.required("K", depth);
    field.required("N", columns);
    field.required("block_size", block_size);
  }

  void check() const {
    constexpr int64_t kLargest = INT32_MAX;
    require(0 < depth && depth <= kLargest && 0 < columns && columns <= kLargest,
            "K and N must be between 1 and ", kLargest);
    require(
        0 < block_size && block_size <= kLargest && block_size % PackedLinearParam::kDepthStep == 0,
        "block_size is ", block_size, ", but must be a multiple of 16");
  }
};

void set_product_output(ShapeContext& node, int64_t depth, int64_t columns) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 1, kUnbounded);
  require(node.input(1).dtype() == DataType::kUInt8, "the weights must be uint8");

  Shape shape = node.input(0).shape();
  node.require(shape.back() == depth, "the input does not fit the weights");
  shape.back() = columns;
  node.set_output(0, node.input(0).dtype(), shape);
}

// The first input, whose last size the rule has only required.
Value with_depth(Node node, Builder& build, int64_t depth) {
  Shape shape = node.input(0).shape();
  shape.back() = depth;
  return build.reshape(node.input(0), shape);
}

struct NBitsParam : BlockedMatrixParam {
  enum Input { kData, kCodes, kScales, kZeroPoints, kBlockOfEachRow, kBias };
  static constexpr int64_t kInt8Accuracy = 4;

  int64_t bits = 4;
  int64_t accuracy_level = 0;
  int64_t prepacked = 0;

  void fields(Fields& field) {
    BlockedMatrixParam::fields(field);
    field("bits", bits);
    field("accuracy_level", accuracy_level);
    field("weight_prepacked", prepacked);
  }

  int64_t blocks() const { return ceil_divide(depth, block_size); }
  int64_t column_bytes() const { return blocks() * block_size * bits / 8; }
};

void infer_n_bits(ShapeContext& node, const NBitsParam& param) {
  using enum NBitsParam::Input;
  refuse_if(param.prepacked != 0, "weight_prepacked");
  param.check();
  require_bits("bits", param.bits);
  require_vector(node, kBias, param.columns, "column");
  require_rank(node, kBlockOfEachRow, 1);
  node.require(product(node.input(kCodes).shape()) == Dim(param.columns) * param.column_bytes(),
               "the weights' size does not fit K, N, bits and block_size");
  set_product_output(node, param.depth, param.columns);
}

// GPTQ gives a block any rows that it likes. This lists each block's rows, and fills it up with the
// row after the last. The list is empty if a block has too many.
std::vector<int64_t> rows_by_block(Value block_of_each_row, const NBitsParam& param) {
  const auto blocks = block_of_each_row.constant().to_vector<int64_t>();
  require(std::ssize(blocks) >= param.depth, "g_idx must have an entry for each of K rows");

  std::vector<int64_t> rows(param.blocks() * param.block_size, param.depth);
  std::vector<int64_t> counts(param.blocks());
  for (int64_t row = 0; row < param.depth; ++row) {
    const int64_t block = blocks[row];
    require(0 <= block && block < param.blocks(), "g_idx names the block ", block, " of ",
            param.blocks());
    if (counts[block] == param.block_size) {
      return {};
    }
    rows[block * param.block_size + counts[block]++] = row;
  }
  return rows;
}

Value reordered_codes(Builder& build, Value codes, const std::vector<int64_t>& rows,
                      const NBitsParam& param) {
  const DataType type = unsigned_type(param.bits);
  const int64_t length = std::ssize(rows);
  const void* given = codes.constant().raw();

  return build.patch().add_constant<uint8_t>(
      {param.columns, param.column_bytes()}, [&](uint8_t* bytes) {
        std::fill_n(bytes, param.columns * param.column_bytes(), 0);
        for (int64_t first = 0; first < param.columns * length; first += length) {
          for (int64_t index = 0; index < length; ++index) {
            const int64_t row = std::min(rows[index], param.depth - 1);
            write_code(type, bytes, first + index, read_code(type, given, first + row));
          }
        }
      });
}

// As [depth, columns].
Value dequantized_matrix(Node node, Builder& build, const PackedWeights& weights,
                         const NBitsParam& param) {
  const auto spread = [&](Value numbers) {
    const Value rows = build.reshape(build.widen(numbers), {param.columns, param.blocks()});
    if (const Value blocks = node.input(NBitsParam::kBlockOfEachRow)) {
      return build.op("Gather", {rows, build.slice(blocks, 0, 0, param.depth)},
                      with_field("axis", int64_t{1}));
    }
    return spread_blocks(build, rows, 1, param.depth, param.block_size);
  };

  const Value bytes = build.reshape(weights.codes, {param.columns, param.column_bytes()});
  const Value codes =
      build.slice(unpack(build, bytes, unsigned_type(param.bits)), 1, 0, param.depth);
  const Value zero_points =
      weights.zero_points ? spread(weights.zero_points) : build.like(codes, 1 << (param.bits - 1));
  const Value steps = build.op("Sub", {codes, zero_points});
  return build.swap_last_axes(build.op("Mul", {steps, spread(weights.scales)}));
}

bool has_constant_weights(Node node, int last) {
  for (int input = 1; input <= last; ++input) {
    if (node.input(input) && !node.input(input).is_constant()) {
      return false;
    }
  }
  return true;
}

void translate_n_bits(Node node, Builder& build) {
  using enum NBitsParam::Input;
  const auto param = node.param<NBitsParam>();
  Value x = with_depth(node, build, param.depth);
  PackedWeights weights{node.input(kCodes), node.input(kScales),
                        zero_points_as_floats(build, node.input(kZeroPoints), param.bits,
                                              param.columns, param.blocks())};

  bool stays_packed = has_constant_weights(node, kBlockOfEachRow);
  if (stays_packed && node.input(kBlockOfEachRow)) {
    const std::vector<int64_t> rows = rows_by_block(node.input(kBlockOfEachRow), param);
    stays_packed = !rows.empty();
    if (stays_packed) {
      const Value order = build.patch().add_constant<int64_t>(
          {std::ssize(rows)}, [&](int64_t* data) { std::ranges::copy(rows, data); });
      x = build.op("Gather", {build.pad(x, -1, 0, 1), order}, with_field("axis", int64_t{-1}));
      weights.codes = reordered_codes(build, weights.codes, rows, param);
    }
  }

  if (!stays_packed) {
    const Value matrix = build.cast(dequantized_matrix(node, build, weights, param), x.dtype());
    return build.replace(node.output(), build.add(build.matmul(x, matrix), node.input(kBias)));
  }

  PackedLinearParam layer;
  layer.columns = param.columns;
  layer.bits = param.bits;
  layer.block_size = param.block_size;
  layer.may_round_input = param.accuracy_level == NBitsParam::kInt8Accuracy;
  build.replace(node.output(), add_packed_linear(build, x, weights, layer, node.input(kBias)));
}

// bitsandbytes' format: the whole matrix is one run of blocks, and a byte's high half comes first.
struct Bnb4Param : BlockedMatrixParam {
  enum Input { kData, kCodes, kScales };

  bool is_normal_float = false;
  bool is_transposed = true;
  bool trains = false;

  void fields(Fields& field) {
    BlockedMatrixParam::fields(field);
    field.required("quant_type", is_normal_float);
    field("transB", is_transposed);
    field("training_mode", trains);
  }

  // NF4's are those of the QLoRA paper (Dettmers et al., 2023).
  std::vector<float> levels() const {
    if (is_normal_float) {
      return {-1.0F,       -0.6961928F, -0.5250731F, -0.3949175F, -0.2844414F, -0.1847734F,
              -0.0910500F, 0.0F,        0.0795803F,  0.1609302F,  0.2461123F,  0.3379152F,
              0.4407098F,  0.5626170F,  0.7229568F,  1.0F};
    }
    std::vector<float> numbers;
    for (const float sign : {1.0F, -1.0F}) {
      for (const float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F}) {
        numbers.push_back(sign * twelfths / 12);
      }
    }
    return numbers;
  }
};

void infer_bnb4(ShapeContext& node, const Bnb4Param& param) {
  using enum Bnb4Param::Input;
  param.check();
  const Dim count = param.depth * param.columns;
  require_type(node, kScales, TypeClass::kFloat);
  node.require(product(node.input(kCodes).shape()) == ceil_divide(count, 2),
               "the weights' size does not fit K and N");
  node.require(product(node.input(kScales).shape()) == ceil_divide(count, param.block_size),
               "absmax must have an element for each block");
  set_product_output(node, param.is_transposed ? param.depth : param.columns,
                     param.is_transposed ? param.columns : param.depth);
}

// Where a block of the file reaches over two columns, ours are smaller.
Value packed_bnb4_product(Node node, Builder& build, const Bnb4Param& param) {
  PackedLinearParam layer;
  layer.columns = param.columns;
  layer.block_size = std::gcd(param.depth, param.block_size);
  layer.levels = param.levels();

  const Tensor given = node.input(Bnb4Param::kCodes).constant();
  const Value codes = build.patch().add_constant<uint8_t>({given.size()}, [&](uint8_t* bytes) {
    const auto* first = given.data<uint8_t>();
    std::transform(first, first + given.size(), bytes, [](uint8_t x) { return std::rotl(x, 4); });
  });

  const auto largest = node.input(Bnb4Param::kScales).constant().to_vector<float>();
  std::vector<float> scales(param.depth * param.columns / layer.block_size);
  for (int64_t block = 0; block < std::ssize(scales); ++block) {
    scales[block] = largest[block * layer.block_size / param.block_size];
  }
  return add_packed_linear(build, with_depth(node, build, param.depth),
                           {codes, build.floats(scales), {}}, layer);
}

// As [columns, depth].
Value dequantized_bnb4(Node node, Builder& build, const Bnb4Param& param) {
  const std::vector<float> levels = param.levels();
  const Value table = build.patch().add_constant<float>({256, 2}, [&](float* numbers) {
    for (int byte = 0; byte < 256; ++byte) {
      *numbers++ = levels[byte >> 4];
      *numbers++ = levels[byte & 15];
    }
  });
  const auto flat = [&](int input) {
    return build.reshape(node.input(input), {product(node.input(input).shape())});
  };

  const Dim count = param.depth * param.columns;
  const Value steps =
      build.slice(look_up_bytes(build, flat(Bnb4Param::kCodes), table), 0, 0, count);
  const Value scales =
      spread_blocks(build, build.widen(flat(Bnb4Param::kScales)), 0, count, param.block_size);
  return build.reshape(build.op("Mul", {steps, scales}), {param.columns, param.depth});
}

void translate_bnb4(Node node, Builder& build) {
  const auto param = node.param<Bnb4Param>();
  if (param.is_transposed && param.depth % PackedLinearParam::kDepthStep == 0 &&
      has_constant_weights(node, Bnb4Param::kScales)) {
    return build.replace(node.output(), packed_bnb4_product(node, build, param));
  }

  const Value x = node.input(Bnb4Param::kData);
  const Value matrix = build.cast(dequantized_bnb4(node, build, param), x.dtype());
  build.replace(node.output(),
                build.matmul(x, param.is_transposed ? build.swap_last_axes(matrix) : matrix));
}

REGISTER_OPERATOR("MatMulNBits", infer_n_bits, translate_n_bits).inputs(3, 6);
REGISTER_OPERATOR("MatMulBnb4", infer_bnb4, translate_bnb4).inputs(3);

}  // namespace
}  // namespace mini_infer::microsoft_ops
