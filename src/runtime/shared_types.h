#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// The types in a main graph, without symbols. Nodes that are alike share one inference, so a deep
/// model costs little more than one of its layers.
class SharedTypes {
 public:
  struct Typed {
    ValueType type;
    bool is_constant = false;
  };

  explicit SharedTypes(const Model& model) : model_(&model), inference_(model) {}

  /// Takes the nodes in their order. Returns the hash of the node's `form_of`.
  size_t add(const Node& node);

  /// For a result of a node that has been added, or a value that no node makes.
  const Typed& of(const Value& value);

 private:
  struct Inferred {
    size_t form = 0;
    std::vector<const Typed*> outputs;
  };

  const Typed& intern(const Fact& fact);
  std::string key_of(const Node& node);
  Inferred infer(const Node& node);

  const Model* model_;
  Inference inference_;
  std::deque<Typed> distinct_;
  absl::flat_hash_map<std::string, const Typed*> by_text_;
  absl::flat_hash_map<const Value*, const Typed*> by_value_;
  absl::flat_hash_map<std::string, Inferred> by_key_;
};

}  // namespace graftwork
