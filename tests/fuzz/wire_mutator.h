// Changes fields of a protobuf message and keeps the lengths around them right. Changing bytes
// alone would rarely get past the parser.
#pragma once

#include <random>
#include <string>
#include <vector>

namespace mini_infer::fuzz {

// A field's place is the numbers of the fields around it and its own, such as ".7.1.5". Those whose
// place ends in one of the favoured are changed far more often than others.
std::string mutate_message(const std::string& bytes, std::minstd_rand& random,
                           const std::vector<std::string>& favoured = {});

// For LLVMFuzzerCustomMutator: replaces the data if the result fits, and returns the size.
size_t hand_back(const std::string& result, uint8_t* data, size_t size, size_t most);

}  // namespace mini_infer::fuzz
