#pragma once

#include "graftwork/engine/partition.h"
#include "graftwork/formats/onnx/inference.h"

namespace graftwork::engine {

/// Throws if the type of one of its inputs or outputs is not known.
Model model_of_part(const Model& model, const Partition::Part& part, const Inference& facts);

}  // namespace graftwork::engine
