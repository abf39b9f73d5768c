#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

class Inference;
struct Match;

/// The domain of a plugin's nodes unless it names another. TensorRT does not look at it.
inline constexpr const char* kPluginDomain = "trt.plugins";

/// A subgraph to look for, written as an ONNX function. Copies share the function.
///
/// Its name is the plugin's operator, and its inputs and outputs are the ports. A reference to an
/// attribute captures a value. A Constant stands for any constant with that value.
class Pattern {
 public:
  /// Throws unless the function is sound, connected and has no subgraphs.
  explicit Pattern(Function function);

  const Function& function() const { return *function_; }

  /// A further condition on a match, which gets the types of the model's values.
  std::function<bool(const Match&, const Inference&)> predicate;

  /// More attributes for a match. They replace captured ones of the same name.
  std::function<std::vector<Attribute>(const Match&, const Inference&)> computed_attributes;

 private:
  std::shared_ptr<const Function> function_;
};

/// One pattern for each function in the text.
std::vector<Pattern> parse_patterns(const std::string& text);
std::vector<Pattern> load_patterns(const std::filesystem::path& path);

}  // namespace graftwork
