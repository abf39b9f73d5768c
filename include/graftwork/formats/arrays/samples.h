#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/tensor/tensor.h"

// Files of a model's inputs or outputs: NumPy's .npz, Polygraphy's JSON, and its folders with
// a JSON file for each run.
namespace graftwork {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The inputs or the outputs of one run, in order.
using Sample = std::vector<NamedTensor>;

/// Null if the sample has none of that name. O(tensors).
const Tensor* find_tensor(const Sample& sample, std::string_view name);

struct SavedRuns {
  std::string runner;  ///< Empty unless they are Polygraphy's results.
  std::vector<Sample> samples;
};

/// Reads any of the formats, whatever the name. In an .npz, names such as "0/x" and "1/x" are
/// separate samples. A folder's large arrays are kept in a temporary file. No list is empty.
std::vector<SavedRuns> load_saved_runs(const std::filesystem::path& path);

/// Those of the first runner.
std::vector<Sample> load_samples(const std::filesystem::path& path);

/// Adds each sample's arrays to the one in its place, over those of the same name. Throws unless
/// `merged` is empty or has as many.
void merge_samples(const std::vector<Sample>& samples, std::vector<Sample>& merged);

/// The two below write a folder if the name has no extension. They store the floats that NumPy
/// lacks as float32, and its missing integers as int8.
void save_inputs(const std::vector<Sample>& samples, const std::filesystem::path& path);

/// `seconds` holds the time of each run, which Polygraphy's format stores.
void save_outputs(const std::vector<Sample>& samples, const std::vector<double>& seconds,
                  const std::filesystem::path& path);

}  // namespace graftwork
