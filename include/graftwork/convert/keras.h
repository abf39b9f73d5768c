#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"
#include "graftwork/graph/model.h"

// The Keras side of `convert_keras`, in convert.h.
namespace graftwork::keras {

/// Whether the path is a .keras archive or an HDF5 file, by its content.
bool is_keras(const std::filesystem::path& path);

/// The model's layers in inference mode as plain ONNX, with a Transpose on each side of every
/// operator that wants its channels first. The weights stay lazy. Throws one error that lists each
/// layer that cannot be lowered exactly.
///
/// `input_shapes` replace the sizes that the file fixes, on which paddings depend.
Model lower(const std::filesystem::path& path, int64_t opset,
            const std::map<std::string, std::vector<Dimension>>& input_shapes = {});

struct LayerFamily {
  std::string name;
  std::vector<std::string> layers;
};

std::vector<LayerFamily> supported_layers();

/// Runs the file on the real Keras, in a child process of `python`. The function takes inputs in
/// the model's order, and gives its outputs in order. Throws, saying what to install, if that
/// Python has no Keras that loads the file.
std::function<std::vector<Tensor>(const std::vector<Tensor>&)> open_in_keras(
    const std::filesystem::path& path, const std::string& python);

}  // namespace graftwork::keras
