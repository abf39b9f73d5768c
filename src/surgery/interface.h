#pragma once

#include <set>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "graftwork/surgery/type_search.h"
#include "internal/analysis/type_guard.h"

// What the edits of a model's inputs and outputs share.
namespace graftwork::surgery {

/// Sorts the model. Throws if it is broken, or has a part that surgery would leave behind.
void prepare_for_surgery(Model& model);

/// Throws if an input or output of that type would lack a dtype, or a new one a rank.
void require_declarable(const Value& value, const ValueType& type, bool is_new,
                        const std::string& failure);

/// A type to declare for each of these values of the main graph, as far as it can be found.
/// If the model had to be run and that failed, `failure` says why.
std::vector<ValueType> find_types(const Model& model, std::span<Value* const> values,
                                  const TypeSearch& search, std::string& failure);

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
