#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/rewrite/match.h"
#include "internal/rewrite/matching/regions.h"
#include "internal/rewrite/matching/search_plan.h"

namespace graftwork::matching {

/// What an attempt asks about the model.
class MatchContext {
 public:
  MatchContext(const Model& model, double tolerance) : model_(&model), tolerance_(tolerance) {}
  virtual ~MatchContext() = default;
  MatchContext(const MatchContext&) = delete;
  MatchContext& operator=(const MatchContext&) = delete;

  const Model& model() const { return *model_; }
  double tolerance() const { return tolerance_; }

  virtual const Inference& types() = 0;

  /// Why nodes that fit the pattern could not be replaced; empty if they could.
  virtual std::string find_fault(const Match& match) const = 0;

  /// Whether a match in a subgraph may take in the producer of an outer value.
  virtual bool reaches_outer_graphs() const { return false; }

 private:
  const Model* model_;
  double tolerance_;
};

/// What all searches of a whole model share. The model must not change while it is in use.
class SearchContext final : public MatchContext {
 public:
  /// Sorts the model.
  SearchContext(Model& model, double tolerance);

  const RegionIndex& regions() const { return regions_; }

  /// Inferred when first needed.
  const Inference& types() override;
  std::string find_fault(const Match& match) const override;

 private:
  RegionIndex regions_;
  std::unique_ptr<Inference> types_;
};

/// The furthest that an attempt got.
struct Failure {
  size_t matched_nodes = 0;
  const Node* node = nullptr;
  std::string reason;
};

/// One attempt to lay a pattern on the model from one node, by backtracking along the edges.
class Attempt {
 public:
  Attempt(MatchContext& context, const Pattern& pattern, std::span<const SearchStep> plan);

  /// Accepts only a match with these ports.
  void require_ports(std::span<Value* const> inputs, std::span<Value* const> outputs);

  std::optional<Match> run(Node& start);

  const Failure& failure() const { return failure_; }

 private:
  struct Placed {
    const Node* wanted;
    Node* node;
    std::vector<Value*> operands;
  };

  bool extend();
  bool try_node(const Node& wanted, Node& node);
  bool try_operands(const Node& wanted, Node& node, std::vector<Value*> operands);
  bool fit_attributes(const Node& wanted, const Node& node);
  bool fit_attribute(const Node& wanted, const Node& node, const std::string& name);
  bool fit_constant(const Node& wanted, const Value& value, const Node& user);
  bool capture(const std::string& name, const AttributeValue& value, const Node& node);
  bool bind(const Value* wanted, Value* value, const Node& node);
  bool finish();
  bool fit_missing_attributes(const Match& match);
  bool fit_declared_types(const Match& match);
  Value* bound(const Value* wanted) const;
  bool fail(const Node& node, const std::function<std::string()>& reason);

  MatchContext* context_;
  const Pattern* pattern_;
  std::span<const SearchStep> plan_;
  std::vector<Placed> placed_;
  std::vector<std::pair<const Value*, Value*>> bindings_;
  std::vector<Attribute> captures_;
  std::optional<Match> match_;
  Failure failure_;
  size_t tries_ = 0;
};

bool have_same_operator(const Node& wanted, const Node& node);

MatchReport search_model(SearchContext& context, std::span<const Pattern> patterns, size_t misses);

}  // namespace graftwork::matching
