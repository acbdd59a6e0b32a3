#pragma once

#include <string>

#include "mini_infer/graph/graph.h"

namespace mini_infer {

// The inputs' and outputs' shapes in the file's own words. A Graph has no name for a size that the
// file calls "?" or the like, since two of those need not be equal.
using DeclaredShapes = std::map<std::string, std::vector<Extent>>;

// Reads ONNX models. Local functions are inlined, with their calls listed, and Constant nodes
// become constants.
class MINI_INFER_API OnnxParser {
 public:
  // Weights stay in their files until a plan loads them. While a graph or plan is alive, those
  // files may be deleted or replaced by a rename, but not written to.
  static Result<Graph> parse_file(const std::string& path);
  static Result<Graph> parse_file(const std::string& path, DeclaredShapes& shapes);

  // External data is looked for in data_folder, and refused if that is empty.
  static Result<Graph> parse_bytes(std::string bytes, const std::string& data_folder = "");
  static Result<Graph> parse_bytes(std::string bytes, const std::string& data_folder,
                                   DeclaredShapes& shapes);

  // Only the nodes, without their fields, and with those of subgraphs among them. It lets
  // PluginRegistry::missing_operators judge a model that parse_file refuses as not implemented.
  static Result<Graph> outline_file(const std::string& path);
};

}  // namespace mini_infer
