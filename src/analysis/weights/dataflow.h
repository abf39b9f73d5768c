#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork::analysis {

struct Step;

/// A value, once for each call of the function that it is in.
struct Flow {
  struct Use {
    const Step* step;
    size_t slot;
  };

  size_t index = 0;
  std::vector<Use> uses;
  std::vector<const Step*> producers;  ///< An If's output has one for each branch.
  const Constant* constant = nullptr;
  const std::vector<int64_t>* listed_integers = nullptr;  ///< From a Constant's value_ints.
  std::string_view name;
  mutable const Flow* original = nullptr;  ///< What `original_of` found.
  bool is_variable = false;  ///< An input of the model, or something that a loop changes.
  bool is_output = false;    ///< Of the model.
};

/// One call of a function, or the main graph.
struct Frame {
  const Frame* caller = nullptr;
  const Node* call = nullptr;
  const Function* function = nullptr;
  std::unordered_map<const Value*, Flow*> flows;
};

struct Step {
  enum class Kind : uint8_t {
    Operator,
    Pass,     ///< Hands a value into or out of a subgraph or a function.
    Unstack,  ///< Hands Scan's body one slice at a time, along `axis`.
    Control,  ///< Takes the condition or the changing state of an If, Loop or Scan.
  };

  Kind kind = Kind::Operator;
  const Node* node = nullptr;
  const Frame* frame = nullptr;
  std::vector<Flow*> inputs;  ///< Null where left out.
  std::vector<Flow*> outputs;
  int64_t axis = 0;
  size_t index = 0;

  const Flow* input(size_t slot) const { return slot < inputs.size() ? inputs[slot] : nullptr; }

  /// With references to a function's attributes resolved; null if it is not set.
  const Attribute* attribute(std::string_view name) const;
  int64_t integer_attribute(std::string_view name, int64_t fallback) const;
};

/// A model as one flat graph, with function calls and control flow opened up. It points into the
/// model, which must have passed `verify`.
class Dataflow {
 public:
  explicit Dataflow(const Model& model);

  const std::deque<Flow>& flows() const { return flows_; }
  const std::deque<Step>& steps() const { return steps_; }

  /// Whether it is an initializer with no uses, or given to a function that never looks at it.
  bool is_dead(const Constant& constant) const { return dead_.contains(&constant); }

 private:
  friend class DataflowBuilder;

  std::deque<Flow> flows_;
  std::deque<Step> steps_;
  std::deque<Frame> frames_;
  std::unordered_set<const Constant*> dead_;
};

/// The flow that `flow` is a plain copy of, through Identity nodes and function boundaries.
const Flow& original_of(const Flow& flow);

/// The values of a short constant list of integers; nothing if `flow` is anything else.
std::optional<std::vector<int64_t>> constant_integers(const Flow* flow);

}  // namespace graftwork::analysis
