#pragma once

#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"

// Polygraphy stores inputs as a list of objects, and results as a list of runners that each have a
// list of runs. An array is a .npy file in base64.
namespace graftwork {

/// Reads inputs, the inputs of one run, or results.
std::vector<SavedRuns> read_polygraphy_json(const std::string& text);

std::string write_polygraphy_inputs(const std::vector<Sample>& samples);
std::string write_polygraphy_inputs(const Sample& sample);

std::string write_polygraphy_results(const std::vector<Sample>& samples,
                                     const std::vector<double>& seconds);

}  // namespace graftwork
