#pragma once

#include <set>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "internal/analysis/type_guard.h"
#include "internal/surgery/port_types.h"
#include "internal/surgery/prepare.h"

// What the edits of a model's inputs and outputs share.
namespace graftwork::surgery {

/// As `suggest_names`, or if none is near, the first of the `known` names.
std::string suggest_or_list(const std::string& name, std::vector<std::string> known);

/// Throws, with the nearest names, if the main graph has no such input.
Value& require_model_input(const Model& model, const std::string& name);

/// Notes the functions in use, to drop those that an edit leaves without a caller.
class FunctionSweeper {
 public:
  explicit FunctionSweeper(Model& model);

  void sweep();

 private:
  Model* model_;
  std::set<Operator> called_before_;
};

}  // namespace graftwork::surgery
