#pragma once

#include <compare>
#include <map>
#include <vector>

#include "internal/formats/keras/load.h"

namespace graftwork::keras {

/// One call of one of a model's layers, by their indices.
struct Step {
  size_t layer = 0;
  size_t call = 0;

  auto operator<=>(const Step&) const = default;
};

/// The calls that a model's outputs depend on, in the order in which Keras runs them. The order
/// shows in the results, because Keras 3's attention takes the masks off its inputs.
class Schedule {
 public:
  /// Throws if the wiring has a cycle, or names a call that is not there.
  explicit Schedule(const LayerSpec& model);

  /// Without the input layers.
  const std::vector<Step>& steps() const { return steps_; }

  Step source_of(const TensorName& tensor) const;

 private:
  std::vector<Step> sources_of(const Step& step) const;
  std::vector<Step> find_post_order() const;

  const LayerSpec* model_;
  std::map<std::string, size_t> layer_by_name_;
  std::vector<Step> steps_;
};

}  // namespace graftwork::keras
