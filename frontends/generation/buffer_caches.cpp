// Each cache is one buffer on the device, with a row for each slot. A run reads neighbouring rows,
// and its output is bound to the same memory, so only the new entries are written.
#include <algorithm>
#include <utility>

#include "frontends/generation/cache_rows.h"
#include "frontends/generation/caches.h"

namespace mini_infer::generation {
namespace {

class BufferCaches : public Caches {
 public:
  BufferCaches(const DecoderGraph& graph, const EngineConfig& config,
               const PluginRegistry& registry)
      : decoder_(graph, config, registry),
        backend_(decoder_.plan().backend()),
        buffers_(caches().size()) {}

  std::vector<int64_t> advance(const Turn& turn) override {
    int64_t longest = 0;
    for (const Sequence* sequence : turn.sequences) {
      longest = std::max<int64_t>(longest, std::ssize(sequence->tokens));
      add_rows_up_to(sequence->slot);
      row_of(*sequence).length = sequence->cached;
    }
    const int64_t mask_width = rounded_length(longest);
    reserve(mask_width);

    std::vector<Sequence*> in_rows(turn.sequences.begin(), turn.sequences.end());
    const int64_t first_row = bring_together(in_rows);
    bind(first_row, std::ssize(in_rows));
    const std::vector<int64_t> chosen =
        decoder_.choose({in_rows, turn.count, turn.is_cancelled}, mask_width);

    std::vector<int64_t> tokens;
    for (const Sequence* sequence : turn.sequences) {
      row_of(*sequence).length += turn.count;
      tokens.push_back(chosen[place_of(*sequence) - first_row]);
    }
    return tokens;
  }

 private:
  struct Row {
    int slot = 0;
    int64_t length = 0;
  };

  const std::vector<CacheTensor>& caches() const { return decoder_.traits().caches; }

  int64_t place_of(const Sequence& sequence) const {
    return std::ranges::find(rows_, sequence.slot, &Row::slot) - rows_.begin();
  }

  Row& row_of(const Sequence& sequence) { return rows_[place_of(sequence)]; }

  void add_rows_up_to(int slot) {
    while (std::ssize(rows_) <= slot) {
      rows_.push_back({static_cast<int>(rows_.size())});
    }
  }

  // Growing by a quarter keeps both the copies and the unused memory in proportion to the text.
  // A few buffers move at a time, so that little more memory is needed meanwhile.
  void reserve(int64_t length) {
    const int64_t capacity =
        length <= capacity_ ? capacity_ : std::max(length, rounded_length(capacity_ * 5 / 4));
    if (capacity == capacity_ && reserved_rows_ == rows_.size()) {
      return;
    }

    // After a failure the buffers differ, and all must be looked at again.
    reserved_rows_ = 0;
    Storage slab;
    for (size_t index = 0; index < buffers_.size(); ++index) {
      const CacheTensor& cache = caches()[index];
      const Shape shape = cache.shape(std::ssize(rows_), capacity);
      if (buffers_[index].shape() == shape) {
        continue;
      }

      const size_t bytes = byte_size(cache.dtype, shape).value();
      const Tensor moved =
          Tensor::create(cache.dtype, shape, take_from(slab, bytes, buffers_.size() - index))
              .value();
      for (int64_t row = 0; row < std::ssize(rows_); ++row) {
        copy_row(cache, moved, row, buffers_[index], row, rows_[row].length);
      }
      backend_->synchronize().check();
      buffers_[index] = moved;
      bound_.reset();
    }
    capacity_ = capacity;
    reserved_rows_ = rows_.size();
  }

  // Buffers share slabs, which are large enough to lie in huge pages. A capacity is a multiple of
  // kLengthStep, so each buffer stays aligned.
  Storage take_from(Storage& slab, size_t bytes, size_t buffers_left) const {
    constexpr size_t kSlabBytes = size_t{16} << 20;
    if (slab.bytes() < bytes) {
      const size_t count = std::clamp<size_t>(kSlabBytes / (bytes + 1), 1, buffers_left);
      slab = Storage::allocate(count * bytes, backend_).value();
    }
    const Storage whole = std::exchange(slab, slab.slice(bytes, slab.bytes() - bytes));
    return whole.slice(0, bytes);
  }

  // Makes the sequences' rows neighbours, sorts them likewise, and gives the first.
  int64_t bring_together(std::vector<Sequence*>& sequences) {
    const auto place = [&](const Sequence* sequence) { return place_of(*sequence); };
    std::ranges::sort(sequences, {}, place);
    const int64_t first = place(sequences.front());

    // The last row fills the first gap.
    for (int64_t index = 1; index < std::ssize(sequences); ++index) {
      if (place(sequences[index]) != first + index) {
        swap_rows(first + index, place(sequences.back()));
        std::rotate(sequences.begin() + index, sequences.end() - 1, sequences.end());
      }
    }
    return first;
  }

  void swap_rows(int64_t first, int64_t second) {
    const int64_t kept = rows_[first].length;
    size_t most_bytes = 0;
    for (const CacheTensor& cache : caches()) {
      most_bytes = std::max(most_bytes, byte_size(cache.dtype, cache.shape(1, kept)).value());
    }
    const Storage scratch = Storage::allocate(most_bytes, backend_).value();

    for (size_t index = 0; index < buffers_.size(); ++index) {
      const CacheTensor& cache = caches()[index];
      const Tensor& buffer = buffers_[index];
      const Tensor spare = Tensor::create(cache.dtype, cache.shape(1, kept), scratch).value();
      copy_row(cache, spare, 0, buffer, first, kept);
      copy_row(cache, buffer, first, buffer, second, rows_[second].length);
      copy_row(cache, buffer, second, spare, 0, kept);
    }
    backend_->synchronize().check();
    std::swap(rows_[first], rows_[second]);
  }

  void copy_row(const CacheTensor& cache, const Tensor& to, int64_t to_row, const Tensor& from,
                int64_t from_row, int64_t length) {
    if (length > 0) {
      copy_entries(*backend_, cache, {to.storage(), to.shape()[2], to_row},
                   {from.storage(), from.shape()[2], from_row}, length);
    }
  }

  void bind(int64_t first_row, int64_t rows) {
    if (bound_ == std::pair(first_row, rows)) {
      return;
    }
    bound_.reset();

    for (size_t index = 0; index < buffers_.size(); ++index) {
      const CacheTensor& cache = caches()[index];
      const size_t row_bytes = buffers_[index].bytes() / rows_.size();
      std::byte* first = static_cast<std::byte*>(buffers_[index].data()) + first_row * row_bytes;

      // Borrowed, or the context would keep a buffer alive after it has moved.
      const Tensor part =
          Tensor::create(cache.dtype, cache.shape(rows, capacity_),
                         Storage::borrow(first, rows * row_bytes, backend_->device()))
              .value();
      decoder_.feed(cache.past, part);
      decoder_.context().bind_output(cache.present, part).check();
    }
    bound_ = {first_row, rows};
  }

  Decoder decoder_;
  std::shared_ptr<Backend> backend_;
  std::vector<Tensor> buffers_;  // One for each cache.
  std::vector<Row> rows_;
  size_t reserved_rows_ = 0;
  int64_t capacity_ = 0;
  std::optional<std::pair<int64_t, int64_t>> bound_;  // The first row and the number of rows.
};

}  // namespace

std::unique_ptr<Caches> make_buffer_caches(const DecoderGraph& graph, const EngineConfig& config,
                                           const PluginRegistry& registry) {
  return std::make_unique<BufferCaches>(graph, config, registry);
}

}  // namespace mini_infer::generation
