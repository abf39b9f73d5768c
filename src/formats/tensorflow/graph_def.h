#pragma once

#include "formats/wire_message.h"
#include "graftwork/graph/model.h"

namespace graftwork::tf {

/// The graph of a GraphDef, with no inputs or outputs yet. `operators` are the OpDefs that came
/// with it, which may describe custom operators.
Model read_graph_def(const wire::Message& graph, const std::vector<wire::Message>& operators = {});

}  // namespace graftwork::tf
