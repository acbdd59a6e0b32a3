#include "host/backends/processor_name.h"

#include <gtest/gtest.h>

#include <sstream>

namespace mini_infer {
namespace {

TEST(ProcessorName, OnX86ItIsTheModelAndItsVectorExtensions) {
  EXPECT_EQ(processor_name(std::istringstream("processor\t: 0\n"
                                              "model\t\t: 1\n"
                                              "model name\t: AMD EPYC\n"
                                              "flags\t\t: fpu avx avx512fp16 avx2\n"
                                              "power management:\n")),
            "AMD EPYC avx2");
}

TEST(ProcessorName, OnArmItIsTheFirstCoresNumbersAndItsDotProduct) {
  EXPECT_EQ(processor_name(std::istringstream("processor\t: 0\n"
                                              "Features\t: fp asimd asimddp ssbs\n"
                                              "CPU implementer\t: 0x41\n"
                                              "CPU architecture: 8\n"
                                              "CPU part\t: 0xd05\n"
                                              "\n"
                                              "processor\t: 1\n"
                                              "CPU part\t: 0xd0b\n")),
            "Arm 0x41 0xd05 asimddp");
}

TEST(ProcessorName, WithoutProcItIsJustCpu) {
  EXPECT_EQ(processor_name(std::istringstream()), "CPU");
}

}  // namespace
}  // namespace mini_infer
