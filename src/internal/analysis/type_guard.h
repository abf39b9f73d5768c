#pragma once

#include <unordered_map>
#include <unordered_set>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Notes what a sorted model is like before an edit that may change the types in it.
class TypeGuard {
 public:
  explicit TypeGuard(Model& model);

  /// Sorts the model, and throws if the edit has made a node invalid.
  void check();

  /// As `check`, and brings the declared types up to date.
  void refresh();

 private:
  Model* model_;
  std::unordered_set<const Node*> failed_before_;

  /// ONNX Runtime's own operators that gave the type of their first input, and that type.
  std::unordered_map<const Node*, DType> passed_types_;
};

}  // namespace graftwork
