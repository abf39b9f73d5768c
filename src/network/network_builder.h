#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "internal/rewrite/operators.h"

namespace graftwork::network {

struct State;

/// The builder behind a `Network`. It notes each node's source line, enters it in the network's
/// indices, shares small constants, and refuses a number that its type cannot hold.
class NetworkBuilder final : public rewrite::Builder {
 public:
  explicit NetworkBuilder(State& state);

  using Builder::add_unchecked;
  using Builder::set_facts;

  rewrite::Expr constant(const Tensor& tensor, const std::string& name = {}) override;
  rewrite::Expr scalar(double number, DType dtype) override;
  rewrite::Exprs add(const Operator& op, const rewrite::Exprs& inputs,
                     const rewrite::Attributes& attributes = {}, size_t output_count = 1) override;

  /// Does for a node from `add_unchecked` what `add` does for its own.
  void commit(Node& node);

  /// Whether it made the value, which several layers may then share.
  bool is_constant(const Value& value) const { return constants_.contains(&value); }

  std::string source_line;  ///< Of the call in progress: "gpt2.cpp:42".

 protected:
  Error invalid_node(const Node& node, const std::string& fault) const override;
  bool is_node_name_taken(const std::string& name) const override;

 private:
  State* state_;
  std::unordered_set<const Value*> constants_;
  std::unordered_map<std::string, Value*> small_constants_;  ///< By type and bytes.
};

}  // namespace graftwork::network
