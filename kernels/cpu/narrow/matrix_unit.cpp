#include "kernels/cpu/narrow/matrix_unit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "kernels/cpu/dispatch.h"

namespace mini_infer::cpu {
namespace {

// The registers: four of sums, and two of each operand.
enum Tile {
  kUpperLeft,
  kUpperRight,
  kLowerLeft,
  kLowerRight,
  kUpper,
  kLower,
  kLeft,
  kRight,
  kTiles
};

// The definition of each instruction that we use.
class Emulation {
 public:
  static void configure() {}
  static void release() {}

  template <Tile kTile>
  void zero() {
    tiles_[kTile] = {};
  }

  template <Tile kTile>
  void load(const void* from, int64_t stride) {
    for (int64_t row = 0; row < kRowsPerTile; ++row) {
      std::memcpy(&tiles_[kTile][row], static_cast<const std::byte*>(from) + row * stride,
                  kBytesPerStep);
    }
  }

  template <Tile kTile>
  void store(void* to, int64_t stride) const {
    for (int64_t row = 0; row < kRowsPerTile; ++row) {
      std::memcpy(static_cast<std::byte*>(to) + row * stride, &tiles_[kTile][row], kBytesPerStep);
    }
  }

  template <Encoding kEncoding, Tile kSums, Tile kA, Tile kB>
  void add_product() {
    add_product<kEncoding>(tiles_[kSums], tiles_[kA], tiles_[kB]);
  }

 private:
  using Words = std::array<std::array<uint32_t, kWordsPerStep>, kRowsPerTile>;

  template <Encoding kEncoding>
  [[gnu::noinline]] static void add_product(Words& sums, const Words& a, const Words& b) {
    for (int64_t row = 0; row < kRowsPerTile; ++row) {
      for (int64_t word = 0; word < kWordsPerStep; ++word) {
        for (int64_t column = 0; column < kWordsPerStep; ++column) {
          uint32_t& sum = sums[row][column];
          sum = is_bfloat16(kEncoding) ? add_pairs(sum, a[row][word], b[word][column])
                                       : add_quads(sum, a[row][word], b[word][column]);
        }
      }
    }
  }

  static uint32_t add_pairs(uint32_t sum, uint32_t a, uint32_t b) {
    const auto real = [](uint32_t bits) { return std::bit_cast<float>(bits); };
    return std::bit_cast<uint32_t>(real(sum) + real(a << 16) * real(b << 16) +
                                   real(a & 0xFFFF0000) * real(b & 0xFFFF0000));
  }

  static uint32_t add_quads(uint32_t sum, uint32_t a, uint32_t b) {
    for (int shift = 0; shift < 32; shift += 8) {
      sum += static_cast<uint8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
    }
    return sum;
  }

  std::array<Words, kTiles> tiles_{};
};

#if defined(__x86_64__)

// GCC's intrinsics for these are macros, and do not tell it which memory they touch.
struct Hardware {
  static void configure() {
    struct alignas(kCacheLineBytes) Shapes {
      std::array<uint8_t, 16> palette{1};
      std::array<uint16_t, 16> row_bytes{};
      std::array<uint8_t, 16> rows{};
    };
    static constexpr Shapes kShapes = [] {
      Shapes shapes;
      std::fill_n(shapes.row_bytes.begin(), int{kTiles}, kBytesPerStep);
      std::fill_n(shapes.rows.begin(), int{kTiles}, kRowsPerTile);
      return shapes;
    }();
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }

  static void release() { asm volatile("tilerelease"); }

  template <Tile kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }

  template <Tile kTile>
  static void load(const void* from, int64_t stride) {
    // The rows only pass through the nearest cache, so that the panel may stay there.
    if constexpr (kTile == kUpper || kTile == kLower) {
      asm volatile("tileloaddt1 (%0,%1), %%tmm%c2"
                   :
                   : "r"(from), "r"(stride), "i"(kTile)
                   : "memory");
    } else {
      asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
    }
  }

  template <Tile kTile>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }

  template <Encoding kEncoding, Tile kSums, Tile kA, Tile kB>
  static void add_product() {
    if constexpr (is_bfloat16(kEncoding)) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    }
  }
};

// The tiles make every signal's frame larger, so a process must ask. That is put off until a model
// has a use for them.
bool is_permitted() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return __builtin_cpu_supports("amx-bf16") && __builtin_cpu_supports("amx-int8") &&
         __builtin_cpu_supports("avx512bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

#else

using Hardware = Emulation;

bool is_permitted() {
  return false;
}

#endif

template <class Unit, Encoding kEncoding, bool kHasLowerHalf>
void multiply_square(const Square& square, PanelFetcher& shared) {
  constexpr int64_t kPanelStride = kSquareSize * kWordBytes;
  const int64_t stride = square.row_stride;
  const std::byte* rows = square.rows;
  const uint32_t* panel = square.panel;
  PanelFetcher fetcher = shared;

  Unit unit;
  unit.template zero<kUpperLeft>();
  unit.template zero<kUpperRight>();
  unit.template zero<kLowerLeft>();
  unit.template zero<kLowerRight>();

  for (int64_t steps = square.steps; steps > 0; --steps) {
    unit.template load<kUpper>(rows, stride);
    unit.template load<kLeft>(panel, kPanelStride);
    unit.template add_product<kEncoding, kUpperLeft, kUpper, kLeft>();
    unit.template load<kRight>(panel + kWordsPerStep, kPanelStride);
    unit.template add_product<kEncoding, kUpperRight, kUpper, kRight>();
    if constexpr (kHasLowerHalf) {
      unit.template load<kLower>(rows + kRowsPerTile * stride, stride);
      unit.template add_product<kEncoding, kLowerLeft, kLower, kLeft>();
      unit.template add_product<kEncoding, kLowerRight, kLower, kRight>();
    }
    fetcher.step();
    rows += kBytesPerStep;
    panel += kWordsPerStep * kSquareSize;
  }
  shared = fetcher;

  const int64_t sums_stride = square.sums_stride * kWordBytes;
  unit.template store<kUpperLeft>(square.sums, sums_stride);
  unit.template store<kUpperRight>(square.sums + kWordsPerStep, sums_stride);
  if constexpr (kHasLowerHalf) {
    float* lower = square.sums + kRowsPerTile * square.sums_stride;
    unit.template store<kLowerLeft>(lower, sums_stride);
    unit.template store<kLowerRight>(lower + kWordsPerStep, sums_stride);
  }
}

template <class Unit>
void multiply_on(const Square& square, PanelFetcher& fetcher) {
  using enum Encoding;
  static constexpr void (*kKernels[2][2])(const Square&, PanelFetcher&) = {
      {multiply_square<Unit, kByteTiles, false>, multiply_square<Unit, kByteTiles, true>},
      {multiply_square<Unit, kBFloat16Tiles, false>, multiply_square<Unit, kBFloat16Tiles, true>}};
  kKernels[is_bfloat16(square.encoding) ? 1 : 0][square.row_count > kRowsPerTile ? 1 : 0](square,
                                                                                          fetcher);
}

}  // namespace

bool has_matrix_unit() {
  const char* cap = std::getenv("MINI_INFER_CPU_ISA");
  return matrix_unit_is_emulated ||
         ((cap == nullptr || *cap == '\0') && active_instruction_set() == InstructionSet::kAvx512 &&
          is_permitted());
}

MatrixUnit::MatrixUnit() {
  if (!is_emulated_) {
    Hardware::configure();
  }
}

MatrixUnit::~MatrixUnit() {
  if (!is_emulated_) {
    Hardware::release();
  }
}

void MatrixUnit::multiply(const Square& square, PanelFetcher& fetcher) const {
  (is_emulated_ ? multiply_on<Emulation> : multiply_on<Hardware>)(square, fetcher);
}

}  // namespace mini_infer::cpu
