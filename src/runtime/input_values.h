#pragma once

#include <map>
#include <string>

#include "graftwork/runtime/inputs.h"
#include "runtime/integer_inputs.h"

namespace graftwork {

using InputShapes = std::map<const Value*, Shape>;

/// Makes up values for a model's inputs, at one set of shapes, that exercise the model.
class ValueChooser {
 public:
  /// `shapes` has the supplied inputs too. The model must be sorted and outlive this, as `options`
  /// must, whose ranges go by the inputs' own names.
  ValueChooser(const Model& model, InputShapes shapes, const InputOptions& options);

  const InputShapes& shapes() const { return shapes_; }

  Tensor choose(const Value& input, uint64_t iteration) const;

 private:
  IntegerUses uses_of(const Value& input) const;
  bool is_length(const Value& input) const;
  bool is_setting(const Value& input) const;
  int64_t sequence_size(const Value& length) const;
  Tensor lengths(const Value& input) const;
  ValueRange usual_range(const Value& input) const;
  ValueRange range_for(const Value& input) const;

  const Model* model_;
  InputShapes shapes_;
  const InputOptions* options_;
  std::map<const Value*, IntegerUses> uses_;
};

}  // namespace graftwork
