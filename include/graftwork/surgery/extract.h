#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/surgery/type_search.h"

namespace graftwork {

/// A tensor of the main graph. What is left out of its type is worked out.
struct Port {
  std::string name;
  ValueType type;
};

struct ExtractOptions {
  /// An empty list keeps the model's own.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  TypeSearch types;
};

struct ExtractReport {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  uint64_t nodes_before = 0;
  uint64_t nodes_after = 0;
  std::vector<std::string> warnings;
};

/// Cuts the model down to what lies between the inputs and the outputs, with the initializers and
/// functions that it needs. Throws, naming it, if that leaves a tensor without a source; the model
/// may then be half changed.
ExtractReport extract(Model& model, const ExtractOptions& options);

}  // namespace graftwork
