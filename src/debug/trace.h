#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/runtime/options.h"
#include "internal/surgery/part.h"
#include "internal/tensor/spill.h"

namespace graftwork::debug {

/// Places of nodes in the main graph, in rising order.
using Places = std::vector<size_t>;

/// A model, and the inputs that it is to be judged on.
struct Part {
  Model model;
  Sample inputs;
  bool has_made_up_inputs = false;
};

/// What the parts that are cut from a model keep of it.
struct CutRules {
  /// The inputs get the sizes that they had in the run, and whatever was computed from sizes
  /// becomes a constant. A part then runs on any values.
  bool fixes_sizes = true;

  bool keeps_inputs = false;
  bool keeps_outputs = false;
};

/// The tensors that a model computes from one sample, as far as ONNX Runtime can run it, and the
/// parts that can be cut from it with those as their inputs.
///
/// A weight here is a large value that does not depend on the inputs. It is never stored or cut at:
/// its producers go with its users.
class Trace {
 public:
  /// Runs a few nodes at a time, and halves a group that fails. Throws if the graph is broken.
  Trace(const Model& model, const Sample& inputs, const RuntimeOptions& runtime,
        std::optional<double> timeout_seconds = std::nullopt);

  const Model& model() const { return model_; }
  const std::vector<const Node*>& nodes() const { return nodes_; }
  size_t place_of(const Node& node) const { return places_.at(&node); }

  bool has_run(size_t place) const { return has_run_[place]; }

  /// What the runtime said of each node that failed on good inputs, by its place.
  const std::map<size_t, std::string>& faults() const { return faults_; }

  /// Null for a weight, a sequence, and a value that could not be computed.
  const Tensor* tensor_of(const Value& value) const;

  /// Has parts read `other`'s tensors of the same names and shapes, and be cut only at those.
  void adopt_tensors(const Trace& other);

  /// `wanted` and the nodes that they cannot do without, less the producers of unused weights.
  Places completed(Places wanted, const CutRules& rules) const;

  /// The nodes must be `completed`. O(part).
  Part cut(const Places& places, const CutRules& rules) const;

 private:
  void classify_values();
  void run_group(std::span<const size_t> group, const RuntimeOptions& runtime);
  Places runnable(std::span<const size_t> group) const;
  void keep_results(const Places& places, const Sample& results);

  bool is_weight(const Value& value) const;
  bool makes_weights(size_t place) const;
  bool becomes_constant(const Value& value, const CutRules& rules) const;
  bool can_cut_at(const Value& value, const CutRules& rules) const;
  Places with_descendants(const Places& places) const;
  bool is_output_of_part(const Value& value, const Places& places, const CutRules& rules) const;
  ValueType free_type_of(const Value& value) const;
  void feed(Part& part, const std::vector<TypedValue>& inputs, const CutRules& rules) const;

  Model model_;
  std::optional<double> timeout_seconds_;
  std::unique_ptr<Inference> facts_;
  std::vector<const Node*> nodes_;
  std::unordered_map<const Node*, size_t> places_;
  std::unordered_set<const Value*> from_inputs_;
  std::unordered_set<const Value*> from_contents_;  ///< Of the inputs, and not just their sizes.

  TensorStore store_;
  std::unordered_map<const Value*, Tensor> tensors_;
  std::vector<bool> has_run_;
  std::map<size_t, std::string> faults_;
  bool is_running_ = true;
};

/// How many of its values are NaN, or not finite.
uint64_t count_invalid(const Tensor& tensor, bool counts_infinity);

}  // namespace graftwork::debug
