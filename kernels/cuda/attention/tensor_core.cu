#include "kernels/cuda/attention/attention.cuh"
#include "kernels/cuda/device/tensor_core.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
namespace {

// A block takes 64 queries, 16 a warp, and meets the keys 64 at a time.
constexpr int kTileRows = 64;
constexpr int kThreads = 128;
constexpr int kKeyFragments = kTileRows / 8;

// Rows are padded by a chunk against bank conflicts.
template <typename T, int kWidth>
using Tile = T[kTileRows][kWidth + kChunkLength];

// Two stages, so that the next keys arrive while these are used. kSize is the head size, or the
// next larger one that has a kernel.
template <typename T, int kSize>
struct SharedTiles {
  Tile<T, kSize> q;
  Tile<T, kSize> k[2];
  Tile<T, kSize> v[2];
  Tile<T, kTileRows> mask[2];  // only as much of it as mask_rows needs
};

// A mask that is the same for all queries has one row, which leaves room for another block.
__host__ __device__ int mask_rows(const AttentionMask& mask) {
  return mask.data == nullptr ? 0 : mask.query_stride == 0 ? 1 : kTileRows;
}

// What lies past `rows` or `columns` becomes zeros.
template <int kWidth, typename T>
__device__ void load_tile(Tile<T, kWidth>& tile, const T* source, int64_t stride, int rows,
                          int columns) {
  constexpr int kChunks = kWidth / kChunkLength;
  const int column = threadIdx.x % kChunks * kChunkLength;
#pragma unroll
  for (int pass = 0; pass < kTileRows * kChunks / kThreads; ++pass) {
    const int row = threadIdx.x / kChunks + pass * (kThreads / kChunks);
    const bool present = row < rows && column < columns;
    copy_async(&tile[row][column], present ? source + row * stride + column : source, present);
  }
}

// The same for rows that begin or end within a chunk, as heads of 26 or 36 values do.
template <int kWidth, typename T>
__device__ void load_tile_in_pairs(Tile<T, kWidth>& tile, const T* source, int64_t stride, int rows,
                                   int columns) {
  constexpr int kPairs = kWidth / 2;
  const int column = threadIdx.x % kPairs * 2;
#pragma unroll 4
  for (int row = threadIdx.x / kPairs; row < kTileRows; row += kThreads / kPairs) {
    if (row < rows && column < columns) {
      copy_word_async(&tile[row][column], source + row * stride + column);
    } else {
      *reinterpret_cast<uint32_t*>(&tile[row][column]) = 0;
    }
  }
}

template <typename T>
__device__ void load_unaligned_mask(Tile<T, kTileRows>& tile, const T* source,
                                    const AttentionMask& mask, int rows, int columns) {
  const int column = threadIdx.x % kTileRows;
#pragma unroll 8
  for (int row = threadIdx.x / kTileRows; row < kTileRows; row += kThreads / kTileRows) {
    tile[row][column] = row < rows && column < columns
                            ? source[row * mask.query_stride + column * mask.key_stride]
                            : T{};
  }
}

template <typename T>
__device__ void load_mask_row(T* row, const T* source, const AttentionMask& mask, bool is_aligned,
                              int columns) {
  const int column = threadIdx.x;
  if (is_aligned && column < kTileRows && column % kChunkLength == 0) {
    copy_async(row + column, column < columns ? source + column : source, column < columns);
  } else if (!is_aligned && column < kTileRows) {
    row[column] = column < columns ? source[column * mask.key_stride] : T{};
  }
}

// The running softmax of one warp's queries. A lane has a part in two of them.
template <typename T, int kSize>
class WarpAttention {
 public:
  __device__ void score(const Tile<T, kSize>& q, const Tile<T, kSize>& k) {
#pragma unroll
    for (SumFragment& fragment : scores_) {
      fragment[0] = fragment[1] = fragment[2] = fragment[3] = 0;
    }
#pragma unroll
    for (int depth = 0; depth < kSize; depth += 16) {
      uint32_t queries[4];
      load_matrices(queries, &q[first_row() + lane() % 16][depth + lane() / 16 * 8]);
#pragma unroll
      for (int pair = 0; pair < kKeyFragments; pair += 2) {
        uint32_t keys[4];
        load_matrices(keys, &k[(pair + lane() / 16) * 8 + lane() % 8][depth + lane() / 8 % 2 * 8]);
        multiply_add<T>(scores_[pair], queries, keys[0], keys[1]);
        multiply_add<T>(scores_[pair + 1], queries, keys[2], keys[3]);
      }
    }
  }

  __device__ void scale(float factor) {
    for_each_score([=](float& score, int, int) { score *= factor; });
  }

  // A bit for each of the lane's scores, in the order of for_each_score.
  __device__ uint32_t find_hidden(const Attention& attention, const AttentionBlock& block,
                                  int first_key) {
    uint32_t hidden = 0;
    int bit = 0;
    for_each_score([&](float&, int half, int key) {
      hidden |= uint32_t{block.is_hidden(attention, block.first_query + row(half), first_key + key)}
                << bit++;
    });
    return hidden;
  }

  __device__ void replace(uint32_t chosen, float replacement) {
    int bit = 0;
    for_each_score(
        [&](float& score, int, int) { score = (chosen >> bit++ & 1) != 0 ? replacement : score; });
  }

  __device__ void add_mask(const Tile<T, kTileRows>& mask, bool has_one_row) {
    const T* rows[2] = {mask[has_one_row ? 0 : row(0)], mask[has_one_row ? 0 : row(1)]};
    for_each_score([&](float& score, int half, int key) {
      const auto pair = load_raw<2>(rows[half] + (key & ~1));
      score += mask_value(key % 2 == 0 ? pair[0] : pair[1]);
    });
  }

  __device__ void drop_unseen_keys(const AttentionBlock& block, int first_key) {
    const int ends[2] = {block.visible_keys(block.first_query + row(0)) - first_key,
                         block.visible_keys(block.first_query + row(1)) - first_key};
    for_each_score(
        [&](float& score, int half, int key) { score = key < ends[half] ? score : -INFINITY; });
  }

  // Turns the scores into weights, and rescales what has been summed to the new maxima.
  __device__ void weigh() {
    float largest[2] = {largest_[0], largest_[1]};
    for_each_score(
        [&](float& score, int half, int) { largest[half] = fmaxf(largest[half], score); });
    float shifts[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = warp_reduce<Max, 4>(largest[half]);
      shifts[half] = softmax_shift(largest[half]);
      const float rescale = exponential(largest_[half] - shifts[half]);
      largest_[half] = largest[half];
      totals_[half] *= rescale;
#pragma unroll
      for (SumFragment& fragment : sums_) {
        fragment[2 * half] *= rescale;
        fragment[2 * half + 1] *= rescale;
      }
    }
    for_each_score([&](float& score, int half, int) {
      score = exponential(score - shifts[half]);
      totals_[half] += score;
    });
  }

  __device__ void accumulate(const Tile<T, kSize>& v) {
#pragma unroll
    for (int pair = 0; pair < kKeyFragments; pair += 2) {
      const uint32_t weights[4] = {pack_pair<T>(scores_[pair][0], scores_[pair][1]),
                                   pack_pair<T>(scores_[pair][2], scores_[pair][3]),
                                   pack_pair<T>(scores_[pair + 1][0], scores_[pair + 1][1]),
                                   pack_pair<T>(scores_[pair + 1][2], scores_[pair + 1][3])};
#pragma unroll
      for (int column = 0; column < kSize / 8; column += 2) {
        uint32_t values[4];
        load_matrices_transposed(values, &v[pair * 8 + lane() % 16][(column + lane() / 16) * 8]);
        multiply_add<T>(sums_[column], weights, values[0], values[1]);
        multiply_add<T>(sums_[column + 1], weights, values[2], values[3]);
      }
    }
  }

  // Goes through the warp's own rows of `staging`, so that the output is written in whole chunks.
  __device__ void write(const Attention& attention, const AttentionBlock& block,
                        Tile<T, kSize>& staging, bool is_in_pairs) const {
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const SoftmaxNormalizer<T> normalize(attention, block, block.first_query + row(half),
                                           warp_reduce<Sum, 4>(totals_[half]));
#pragma unroll
      for (int column = 0; column < kSize / 8; ++column) {
        *reinterpret_cast<uint32_t*>(&staging[row(half)][column * 8 + lane() % 4 * 2]) =
            pack_pair<T>(normalize(sums_[column][2 * half]),
                         normalize(sums_[column][2 * half + 1]));
      }
    }
    __syncwarp();
    if (is_in_pairs) {
      copy_out<2>(attention, block, staging);
    } else {
      copy_out<kChunkLength>(attention, block, staging);
    }
  }

 private:
  __device__ static unsigned lane() { return threadIdx.x % kWarpSize; }
  __device__ static int first_row() { return threadIdx.x / kWarpSize * 16; }
  __device__ static int row(int half) { return first_row() + half * 8 + lane() / 4; }

  template <int kLength>
  __device__ static void copy_out(const Attention& attention, const AttentionBlock& block,
                                  const Tile<T, kSize>& staging) {
    constexpr int kPieces = kSize / kLength;
#pragma unroll 8
    for (int pass = 0; pass < 16 * kPieces / kWarpSize; ++pass) {
      const unsigned piece = pass * kWarpSize + lane();
      const int tile_row = first_row() + piece / kPieces;
      const int column = piece % kPieces * kLength;
      const int query = block.first_query + tile_row;
      if (query < attention.queries && column < attention.head_size) {
        store(block.output<T>(attention, query) + column,
              load_raw<kLength>(&staging[tile_row][column]));
      }
    }
  }

  // Unlike __expf, spends nothing on results too small for a 16-bit weight.
  __device__ static float exponential(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504F));
    return result;
  }

  template <typename Function>
  __device__ void for_each_score(Function function) {
#pragma unroll
    for (int fragment = 0; fragment < kKeyFragments; ++fragment) {
#pragma unroll
      for (int element = 0; element < 4; ++element) {
        function(scores_[fragment][element], element / 2,
                 fragment * 8 + lane() % 4 * 2 + element % 2);
      }
    }
  }

  SumFragment scores_[kKeyFragments];
  SumFragment sums_[kSize / 8] = {};
  float largest_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};
};

// Hidden scores and rows in pairs take registers, so the usual kernel leaves them out.
template <typename T, int kSize, bool kIsGeneral>
__global__ void __launch_bounds__(kThreads)
    tensor_core_attention_kernel(const __grid_constant__ Attention attention, bool mask_is_aligned,
                                 bool rows_are_chunked) {
  extern __shared__ __align__(16) uint8_t shared[];
  auto& tiles = *reinterpret_cast<SharedTiles<T, kSize>*>(shared);
  AttentionBlock block(attention, kTileRows);
  const AttentionMask& mask = attention.mask;
  const int queries_left = attention.queries - block.first_query;
  wait_for_previous_kernel();
  block.count_keys(attention, kTileRows);
  const int keys = block.keys;

  const bool hides = kIsGeneral && attention.hidden.data != nullptr;
  const bool is_in_pairs = kIsGeneral && !rows_are_chunked;
  const bool mask_has_one_row = mask_rows(mask) == 1;
  const auto mask_tile = [&](int stage) -> Tile<T, kTileRows>& {
    return *reinterpret_cast<Tile<T, kTileRows>*>(tiles.mask[0] + stage * mask_rows(mask));
  };
  const auto load_rows = [&](Tile<T, kSize>& tile, const HeadRows& tensor, int head, int first,
                             int count) {
    const T* source = block.rows<T>(tensor, head) + first * tensor.token_stride;
    if (is_in_pairs) {
      load_tile_in_pairs<kSize>(tile, source, tensor.token_stride, count, attention.head_size);
    } else {
      load_tile<kSize>(tile, source, tensor.token_stride, count, attention.head_size);
    }
  };
  const auto load_stage = [&](int stage, int first_key) {
    if (first_key < keys) {
      load_rows(tiles.k[stage], attention.k, block.key_head, first_key, keys - first_key);
      load_rows(tiles.v[stage], attention.v, block.key_head, first_key, keys - first_key);
      if (mask.data != nullptr) {
        const T* corner = block.mask<T>(attention) + block.first_query * mask.query_stride +
                          first_key * mask.key_stride;
        if (mask_has_one_row) {
          load_mask_row(mask_tile(stage)[0], corner, mask, mask_is_aligned, keys - first_key);
        } else if (mask_is_aligned) {
          load_tile<kTileRows>(mask_tile(stage), corner, mask.query_stride, queries_left,
                               keys - first_key);
        } else {
          load_unaligned_mask(mask_tile(stage), corner, mask, queries_left, keys - first_key);
        }
      }
    }
    commit_copies();
  };

  load_rows(tiles.q, attention.q, block.head, block.first_query, queries_left);
  load_stage(0, 0);

  WarpAttention<T, kSize> warp;
  const bool has_queries = threadIdx.x / kWarpSize * 16 < queries_left;
  for (int first_key = 0, stage = 0; first_key < keys; first_key += kTileRows, stage ^= 1) {
    load_stage(stage ^ 1, first_key + kTileRows);
    const uint32_t hidden = hides ? warp.find_hidden(attention, block, first_key) : 0;
    wait_for_copies<1>();
    __syncthreads();
    if (has_queries) {
      warp.score(tiles.q, tiles.k[stage]);
      warp.scale(attention.scale);
      warp.replace(hidden, attention.hidden_score);
      if (mask.data != nullptr) {
        warp.add_mask(mask_tile(stage), mask_has_one_row);
      }
      if (block.visible_keys(block.first_query) - first_key < kTileRows) {
        warp.drop_unseen_keys(block, first_key);
      }
      warp.weigh();
      warp.replace(attention.zero_hidden_weights ? hidden : 0, 0);
      warp.accumulate(tiles.v[stage]);
    }
    __syncthreads();
  }

  // Without keys, nothing has waited for the queries, whose tile the output passes through.
  if (keys <= 0) {
    wait_for_copies<0>();
    __syncthreads();
  }
  warp.write(attention, block, tiles.q, is_in_pairs);
}

// Whether every row of a head is made of whole, aligned pieces of that length.
bool rows_divide_into(const Attention& attention, int length) {
  const auto divides = [&](const HeadRows& rows) {
    return is_aligned(rows.data, length * sizeof(__half)) && rows.batch_stride % length == 0 &&
           rows.head_stride % length == 0 && rows.token_stride % length == 0;
  };
  return attention.head_size % length == 0 && divides(attention.q) && divides(attention.k) &&
         divides(attention.v) && divides(attention.output);
}

bool is_chunked(const AttentionMask& mask, int64_t keys) {
  return is_aligned(mask.data) && mask.key_stride == 1 && keys % kChunkLength == 0 &&
         mask.query_stride % kChunkLength == 0 && mask.head_stride % kChunkLength == 0 &&
         mask.batch_stride % kChunkLength == 0;
}

template <typename T, int kSize>
void run(const Attention& attention, cudaStream_t stream) {
  using Tiles = SharedTiles<T, kSize>;
  const Grid grid{
      dim3(attention.batch * attention.heads * ceil_div(attention.queries, kTileRows)),
      dim3(kThreads),
      sizeof(Tiles) - sizeof(Tiles::mask) / kTileRows * (kTileRows - mask_rows(attention.mask))};
  const bool rows_are_chunked = rows_divide_into(attention, kChunkLength);
  const bool is_usual = rows_are_chunked && attention.hidden.data == nullptr;
  launch(is_usual ? tensor_core_attention_kernel<T, kSize, false>
                  : tensor_core_attention_kernel<T, kSize, true>,
         grid, stream, attention, is_chunked(attention.mask, attention.keys), rows_are_chunked);
}

}  // namespace

bool try_tensor_core_attention(const Attention& attention, cudaStream_t stream) {
  const bool largest_tiles_fit = sizeof(SharedTiles<__half, 128>) <= shared_memory_limit();
  const int64_t largest_head = largest_tiles_fit ? 128 : 64;
  const bool is_plain =
      attention.window <= 0 && attention.soft_cap <= 0 && attention.sinks == nullptr;
  if (!is_plain || !is_16_bit_float(attention.type) || attention.head_size < 16 ||
      attention.head_size > largest_head || attention.keys == 0 ||
      !rows_divide_into(attention, 2)) {
    return false;
  }
  dispatch_16_bit_float(attention.type, [&]<typename T>(T) {
    if (attention.head_size <= 32) {
      run<T, 32>(attention, stream);
    } else if (attention.head_size <= 64) {
      run<T, 64>(attention, stream);
    } else {
      run<T, 128>(attention, stream);
    }
  });
  return true;
}

}  // namespace mini_infer::cuda
