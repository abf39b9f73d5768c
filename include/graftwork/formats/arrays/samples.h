#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/tensor/tensor.h"

// Files of a model's inputs or outputs: NumPy's .npz, and Polygraphy's JSON.
namespace graftwork {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The inputs or the outputs of one run, in order.
using Sample = std::vector<NamedTensor>;

/// Null if the sample has none of that name. O(tensors).
const Tensor* find_tensor(const Sample& sample, std::string_view name);

/// Reads either format, whatever the file's name. In an .npz, names such as "0/x" and "1/x" are
/// separate samples. Of Polygraphy's results, it reads the first runner's.
std::vector<Sample> load_samples(const std::filesystem::path& path);

/// The two below store the floats that NumPy lacks as float32, and its missing integers as int8.
void save_inputs(const std::vector<Sample>& samples, const std::filesystem::path& path);

/// `seconds` holds the time of each run, which Polygraphy's format stores.
void save_outputs(const std::vector<Sample>& samples, const std::vector<double>& seconds,
                  const std::filesystem::path& path);

}  // namespace graftwork
