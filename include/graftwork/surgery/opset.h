#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

struct OpsetReport {
  int64_t from = 0;  ///< 0 if the model imported no default opset.
  int64_t to = 0;
  uint64_t rewritten_nodes = 0;
  uint64_t inlined_calls = 0;
  std::vector<std::string> warnings;
};

/// Throws unless a model can be converted to that opset. `convert_opset` starts with this.
void check_opset(int64_t opset);

/// Rewrites the model for an earlier or a later version of ONNX's default opset, in subgraphs and
/// functions too. No weight is read. It throws, naming the node, at what the opset cannot express;
/// the model may then be half changed.
OpsetReport convert_opset(Model& model, int64_t opset);

}  // namespace graftwork
