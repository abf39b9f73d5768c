#pragma once

#include "graftwork/formats/arrays/samples.h"
#include "graftwork/graph/model.h"

namespace graftwork::calibration {

struct Batch {
  Sample inputs;
  uint64_t samples = 0;
};

/// Checks the arrays against the model's inputs, and cuts them up. Errors name the input.
std::vector<Batch> make_batches(const Model& model, const std::vector<Sample>& sets,
                                uint64_t batch_size, std::vector<std::string>& warnings);

}  // namespace graftwork::calibration
