// From an input's path to its images.
#pragma once

#include <string>
#include <vector>

namespace mini_infer::cli {

struct FoundImages {
  // Sorted. A folder that cannot be read stands in for its images, so that it is reported as a bad
  // image is.
  std::vector<std::string> files;

  std::vector<std::string> other_files;       // Left out, by their extension.
  std::vector<std::string> repeated_folders;  // Left out: links to what is read by another name.
};

// A file; or the images in and under a folder; or the same for all that a pattern matches, where
// `**` stands for any number of folders. Links are followed, and hidden names are left out.
FoundImages find_images(const std::string& path);

// Those files. Warns of what is left out, and fails if there are none.
std::vector<std::string> image_files(const std::string& path);

}  // namespace mini_infer::cli
