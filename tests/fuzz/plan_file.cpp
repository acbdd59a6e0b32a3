// A plan file, through loading and a run. Most mutants get new checksums, as a forged file would.
#define XXH_INLINE_ALL
#include <google/protobuf/unknown_field_set.h>
#include <xxhash.h>

#include <cstring>
#include <optional>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/wire_mutator.h"

using namespace mini_infer;

namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

// In plan_file.proto's Index.
constexpr int kModelField = 3;
constexpr int kPlanField = 4;

// Also the file's trailer, which points to the index.
struct Section {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

std::string contents_of(const std::string& file, const Section& section) {
  return section.offset <= file.size() ? file.substr(section.offset, section.bytes) : "";
}

Section append(std::string& file, const std::string& contents) {
  file += contents;
  return {file.size() - contents.size(), contents.size(),
          XXH3_128bits(contents.data(), contents.size()).low64};
}

// Removes the field from the index.
Section take_section(UnknownFieldSet& index, int number) {
  UnknownFieldSet fields;
  for (int each = 0; each < index.field_count(); ++each) {
    const UnknownField& field = index.field(each);
    if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      fields.ParseFromString(field.length_delimited());
    }
  }
  index.DeleteByNumber(number);

  const auto number_at = [&](int each) -> uint64_t {
    const bool is_there = each < fields.field_count();
    return is_there && fields.field(each).type() == UnknownField::TYPE_VARINT
               ? fields.field(each).varint()
               : 0;
  };
  return {number_at(0), number_at(1)};
}

void put_section(UnknownFieldSet& index, int number, const Section& section) {
  UnknownFieldSet fields;
  fields.AddVarint(1, section.offset);
  fields.AddVarint(2, section.bytes);
  fields.AddFixed64(3, section.checksum);
  fields.SerializeToString(index.AddLengthDelimited(number));
}

// Changes the index, the model or the plan, and writes all three anew after the tensors.
std::string forge(std::string file, std::minstd_rand& random) {
  Section trailer;
  std::memcpy(&trailer, file.data() + file.size() - sizeof(trailer), sizeof(trailer));
  UnknownFieldSet index;
  index.ParseFromString(contents_of(file, trailer));

  const Section model_section = take_section(index, kModelField);
  std::string model = contents_of(file, model_section);
  std::string plan = contents_of(file, take_section(index, kPlanField));
  std::string rest;
  index.SerializeToString(&rest);

  const auto choice = random() % 6;
  std::string& part = choice == 0 ? rest : choice == 1 ? model : plan;
  part = fuzz::mutate_message(part, random);

  file.resize(std::min<size_t>(file.size(), model_section.offset));
  index.Clear();
  put_section(index, kModelField, append(file, model));
  put_section(index, kPlanField, append(file, plan));
  std::string sections;
  index.SerializeToString(&sections);

  trailer = append(file, rest + sections);
  return file.append(reinterpret_cast<const char*>(&trailer), sizeof(trailer));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = PlanFile::open(fuzz::scratch_file("file.plan", fuzz::bytes_at(data, size)));
  if (!file.ok()) {
    return 0;
  }

  // Other settings make it plan the portable model again.
  EngineConfig config = fuzz::frugal(file.value().with_settings());
  for (const bool optimize : {config.optimize, !config.optimize}) {
    config.optimize = optimize;
    if (const auto plan = file.value().load(config, fuzz::registry()); plan.ok()) {
      fuzz::exercise(plan.value());
    }
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size < sizeof(Section) || random() % 20 == 0) {
    return LLVMFuzzerMutate(data, size, most);
  }
  return fuzz::hand_back(forge(std::string(fuzz::bytes_at(data, size)), random), data, size, most);
}
