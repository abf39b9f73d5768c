#pragma once

#include <string>
#include <vector>

#include "graftwork/runtime/compare.h"
#include "runtime/trials.h"

// Which nodes of a model are to blame for a mismatch.
namespace graftwork {

/// The nodes of the main graph whose results are wrong although they read the reference's tensors.
/// `reference` has those, by the model's names, and `comparison` is of the model left to itself.
/// If no node is at fault alone, or the model cannot run so, the first that differ.
std::vector<Divergence> find_divergences(const Model& model, const std::vector<TrialRun>& reference,
                                         const Comparison& comparison,
                                         const CompareOptions& options);

/// The first node of the main graph that makes NaN or infinity of finite values, as `describe`
/// words it. Empty if there is none, or the model has no half precision. What the original does
/// too, if there is one, does not count.
std::string find_overflow(const Model& model, const Model* original,
                          const std::vector<TrialRun>& runs, const RuntimeOptions& runtime);

}  // namespace graftwork
