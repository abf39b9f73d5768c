#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Whether the node names a plugin, or is neither a standard operator nor a function's call.
bool is_plugin(const Node& node, const Model& model);

/// Whether the function stands in for a plugin where that is not loaded.
bool is_fallback(const Function& function);

/// Starts the name of an attribute that a plugin node has for its fallback alone.
inline constexpr std::string_view kFallbackAttribute = "fallback_value_";

/// Makes nodes of a model into plugins. The model must outlive it, and gain functions only by it.
class PluginNodes {
 public:
  explicit PluginNodes(Model& model);

  /// Gives the node a version and a namespace if it lacks them, and imports its domain. A
  /// `fallback` becomes a local function, which nodes with equal ones share. Another fallback for
  /// the same operator is an overload, so the model needs `separate_fallbacks` before it is used.
  void adopt(Node& node, const Function* fallback);

 private:
  std::string claim_overload(Operator op);

  Model* model_;
  std::set<Operator> taken_;
  std::map<std::string, std::string> overloads_;     ///< By a function's bytes, or a bare operator.
  std::map<std::string, std::string> by_signature_;  ///< The same, without copying a fallback.
};

/// Leaves each plugin's name with one meaning, because TensorRT finds a function by its name alone
/// and takes the first. Fallbacks that differ only in values become one function, which takes those
/// as attributes. Of those that still differ, the most used keeps the name and the others get new
/// ones. Returns a warning for each of those.
std::vector<std::string> separate_fallbacks(Model& model);

}  // namespace graftwork
