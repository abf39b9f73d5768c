#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Hands out names for values that no graph of a model has, at any depth.
class NameSupply {
 public:
  /// O(values). Values must get new names from this supply alone while it is in use.
  explicit NameSupply(const Model& model);

  /// `wanted`, or that with a number after it.
  std::string fresh(const std::string& wanted);

  /// Whether at most one value has had the name, so that it means the same in any scope.
  bool is_unique(const std::string& name) const;

 private:
  struct Entry {
    size_t holders = 0;
    size_t last_suffix = 0;
  };

  std::unordered_map<std::string, Entry> entries_;
};

/// `wanted`, or that with a number after it: runtimes refuse two nodes of one name.
std::string free_node_name(const std::string& wanted, const Graph& graph);

/// The value of the main graph with that name; null if there is none. In a TensorFlow model, ":0"
/// may be left out, and a key of the signature will do.
Value* find_value(const Model& model, const std::string& name);

/// As `find_value`. Throws, with the nearest names, if there is none.
Value& require_value(const Model& model, const std::string& name);

/// The values with these `names`, or the model's outputs if there are none, less `excluded`.
std::vector<Value*> select_outputs(const Model& model, const std::vector<std::string>& names,
                                   const std::vector<std::string>& excluded);

}  // namespace graftwork
