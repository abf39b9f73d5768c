#pragma once

#include <map>
#include <utility>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork::weights {

/// Only a dense tensor can carry a marker. This puts one in the place of each sparse initializer,
/// and of each Constant's list of floats or sparse value.
class DenseStandIns {
 public:
  explicit DenseStandIns(const Model& model);

  /// Throws, having restored all, if the stand-in is for values that a function's calls supply.
  void require_strippable(const ConstantSite& site) const;

  void restore_unstripped() const;

 private:
  void replace_value(Node& node);

  std::vector<std::pair<Value*, SparseConstantPtr>> initializers_;
  std::vector<std::pair<Node*, Attribute>> attributes_;
  std::map<const Constant*, std::string> references_;  ///< To the attributes of functions.
};

}  // namespace graftwork::weights
