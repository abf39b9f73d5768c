#pragma once

#include <memory>
#include <unordered_map>

#include "internal/analysis/evaluation.h"
#include "surgery/batch/batch.h"

namespace graftwork::surgery {

/// Follows the batch through a model by comparing the shapes at the old batch with those at a
/// multiple of it. Other free sizes get a stand-in, and the inputs get their shapes back in the
/// end.
class BatchTracker {
 public:
  BatchTracker(Model& model, const Batch& batch, const RuntimeOptions& runtime);
  ~BatchTracker();
  BatchTracker(const BatchTracker&) = delete;
  BatchTracker& operator=(const BatchTracker&) = delete;

  const Inference& original() const { return *original_; }
  Inference& trial() const { return *trial_; }

  /// At the old batch; empty unless it is known.
  Shape old_shape(const Value* value) const;

  /// Infers the node at the trial's batch. Call it in the graph's order, and again after an edit.
  void follow(const Node& node);

  /// Nothing if the value has no batch, or if that is not known.
  std::optional<BatchPlace> place_in(const Value* value) const;

  /// Whether its shape is known, and the same at any batch.
  bool lacks_batch(const Value* value) const;

  /// The axis of the node's result that has the batch, or should have it, if the node gives its
  /// input another shape.
  std::optional<BatchPlace> place_after_reshaping(const Node& node) const;

 private:
  std::optional<size_t> axis_in(const Value* value) const;

  int64_t size_;
  std::vector<std::pair<Value*, ValueType>> declared_;
  std::unique_ptr<Evaluation> original_;
  std::unique_ptr<Evaluation> trial_;
  std::unordered_map<const Value*, int64_t> outers_;
};

}  // namespace graftwork::surgery
