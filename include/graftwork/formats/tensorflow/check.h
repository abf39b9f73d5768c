#pragma once

#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

/// Throws at the first thing for which TensorFlow would refuse to import the graph: a name, a
/// missing node or function, a cycle, or the number or type of a node's inputs. Shapes are not
/// checked. Returns warnings about unknown operators.
std::vector<std::string> check_tensorflow_graph(const Model& model);

/// As above, and reads each variable from the checkpoint, which verifies its checksum.
std::vector<std::string> check_tensorflow(const Model& model, const Execution& execution = {});

}  // namespace graftwork
