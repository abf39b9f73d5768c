#pragma once

#include <map>
#include <set>
#include <string>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Whether the node names a plugin, or is neither a standard operator nor a function's call.
bool is_plugin(const Node& node, const Model& model);

/// Makes nodes of a model into plugins. The model must outlive it, and gain functions only by it.
class PluginNodes {
 public:
  explicit PluginNodes(Model& model);

  /// Gives the node a version and a namespace if it lacks them, and imports its domain. A
  /// `fallback` becomes a local function, which nodes with equal ones share. Another fallback for
  /// the same operator gets another domain: TensorRT ignores domains, and ONNX Runtime ignores
  /// overloads.
  void adopt(Node& node, const Function* fallback);

 private:
  std::string claim_domain(Operator op);

  Model* model_;
  std::set<Operator> taken_;
  std::map<std::string, std::string> domains_;  ///< By a function's bytes, or a bodiless operator.
};

}  // namespace graftwork
