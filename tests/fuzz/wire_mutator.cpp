#include "tests/fuzz/wire_mutator.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <utility>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace mini_infer::fuzz {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

constexpr std::array<int64_t, 12> kExtremes = {64,
                                               65,
                                               1000,
                                               1 << 16,
                                               INT32_MAX,
                                               int64_t{1} << 31,
                                               int64_t{1} << 32,
                                               int64_t{1} << 40,
                                               int64_t{1} << 62,
                                               INT64_MAX,
                                               INT32_MIN,
                                               INT64_MIN};

// As floats: 0, -1, 1e-30, 3e9, 1e38, infinity and NaN.
constexpr std::array<uint32_t, 7> kFloatBits = {0,          0xbf800000, 0x0da24260, 0x4f32d05e,
                                                0x7e967699, 0x7f800000, 0x7fc00000};

template <class Range>
auto one_of(const Range& range, std::minstd_rand& random) {
  return range[random() % range.size()];
}

uint64_t mutate_number(uint64_t number, std::minstd_rand& random) {
  switch (random() % 4) {
    case 0:
      return number + random() % 5 - 2;
    case 1:
      return random() % 5 - 2;
    case 2:
      return random() % 28;
    default:
      return one_of(kExtremes, random);
  }
}

std::string mutate_bytes(std::string bytes, std::minstd_rand& random) {
  // A tensor's raw data is mostly whole numbers.
  if (bytes.size() % 4 == 0 && !bytes.empty() && random() % 2 == 0) {
    const size_t width = bytes.size() % 8 == 0 && random() % 2 == 0 ? 8 : 4;
    const uint64_t bits =
        width == 4 && random() % 2 == 0 ? one_of(kFloatBits, random) : mutate_number(0, random);
    std::memcpy(bytes.data() + random() % (bytes.size() / width) * width, &bits, width);
    return bytes;
  }

  const size_t size = std::max<size_t>(bytes.size(), 1);
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

bool is_text(const std::string& bytes) {
  return std::ranges::all_of(bytes, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

// Swaps the bytes for some that another input had at this place, such as an operator's name.
std::string trade(std::string bytes, const std::string& place, std::minstd_rand& random) {
  constexpr size_t kKept = 64;
  static std::map<std::string, std::vector<std::string>> seen;

  std::vector<std::string>& others = seen[place];
  if (others.size() < kKept) {
    others.push_back(bytes);
  }
  return std::exchange(others[random() % others.size()], std::move(bytes));
}

// Raw data may happen to parse, and writing it back must not change it.
bool is_as_written(const UnknownFieldSet& fields, const std::string& bytes) {
  std::string written;
  return fields.SerializeToString(&written) && written == bytes;
}

using Visitor = std::function<void(const std::string& place, UnknownFieldSet& fields, int index)>;

// The visitor may change the field, and the fields after it.
std::string visit_fields(const std::string& bytes, const std::string& place, const Visitor& visit) {
  constexpr size_t kLongestPlace = 200;
  UnknownFieldSet fields;
  if (is_text(bytes) || place.size() > kLongestPlace || !fields.ParseFromString(bytes) ||
      !is_as_written(fields, bytes)) {
    return bytes;
  }

  for (int index = fields.field_count() - 1; index >= 0; --index) {
    UnknownField& field = *fields.mutable_field(index);
    const std::string own_place = place + "." + std::to_string(field.number());
    if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      field.set_length_delimited(visit_fields(field.length_delimited(), own_place, visit));
    }
    visit(own_place, fields, index);
  }

  std::string result;
  fields.SerializeToString(&result);
  return result;
}

void mutate_field(const std::string& place, UnknownFieldSet& fields, int index,
                  std::minstd_rand& random) {
  UnknownField& field = *fields.mutable_field(index);
  if (const auto choice = random() % 16; choice == 0) {
    fields.DeleteSubrange(index, 1);
  } else if (choice == 1) {
    UnknownFieldSet copy;
    copy.AddField(field);
    fields.MergeFrom(copy);
  } else if (field.type() == UnknownField::TYPE_VARINT) {
    field.set_varint(mutate_number(field.varint(), random));
  } else if (field.type() == UnknownField::TYPE_FIXED32) {
    field.set_fixed32(one_of(kFloatBits, random));
  } else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
    const std::string& bytes = field.length_delimited();
    field.set_length_delimited(choice < 7 ? trade(bytes, place, random)
                                          : mutate_bytes(bytes, random));
  }
}

// Sizes and types must mostly agree, so equal numbers at one place change together.
std::string mutate_alike(const std::string& bytes, const std::string& place, uint64_t number,
                         std::minstd_rand& random) {
  const uint64_t replacement = mutate_number(number, random);
  return visit_fields(bytes, "", [&](const std::string& each, UnknownFieldSet& fields, int index) {
    UnknownField& field = *fields.mutable_field(index);
    if (each == place && field.type() == UnknownField::TYPE_VARINT && field.varint() == number) {
      field.set_varint(replacement);
    }
  });
}

}  // namespace

std::string mutate_message(const std::string& bytes, std::minstd_rand& random,
                           const std::vector<std::string>& favoured) {
  constexpr int kFavour = 40;

  std::vector<int> weights;
  std::vector<std::pair<std::string, std::optional<uint64_t>>> found;
  visit_fields(bytes, "", [&](const std::string& place, UnknownFieldSet& fields, int index) {
    const UnknownField& field = fields.field(index);
    const bool is_number = field.type() == UnknownField::TYPE_VARINT;
    const auto ends_place = [&](const std::string& end) { return place.ends_with(end); };
    weights.push_back(std::ranges::any_of(favoured, ends_place) ? kFavour : 1);
    found.emplace_back(place, is_number ? std::optional(field.varint()) : std::nullopt);
  });
  if (found.empty() || random() % 100 == 0) {
    return mutate_bytes(bytes, random);
  }

  int countdown = std::discrete_distribution<int>(weights.begin(), weights.end())(random);
  if (const auto& [place, number] = found[countdown]; number && random() % 2 == 0) {
    return mutate_alike(bytes, place, *number, random);
  }
  return visit_fields(bytes, "", [&](const std::string& place, UnknownFieldSet& fields, int index) {
    if (countdown-- == 0) {
      mutate_field(place, fields, index, random);
    }
  });
}

size_t hand_back(const std::string& result, uint8_t* data, size_t size, size_t most) {
  if (result.size() > most) {
    return size;
  }
  std::ranges::copy(result, data);
  return result.size();
}

}  // namespace mini_infer::fuzz
