#pragma once

#include <string>
#include <vector>

namespace mini_infer::cli {

// A file; or the PNG and JPEG files in and under a folder; or what a glob matches. Sorted.
std::vector<std::string> image_files(const std::string& path);

}  // namespace mini_infer::cli
