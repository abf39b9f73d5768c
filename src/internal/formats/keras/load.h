#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/tensor/tensor.h"
#include "internal/base/file.h"
#include "internal/formats/keras/setting.h"

// A Keras file holds no graph of operators, only layers with their settings, wiring and weights.
// These types show all its versions alike.
namespace graftwork::keras {

struct CallSpec {
  Setting::List arguments;
  Setting::Map keywords;
};

/// A layer, an operation such as `x * 2`, or a model.
struct LayerSpec {
  /// "Dense". An operation is "ops.Add" in Keras 3 and "tf.math.add" in Keras 2, and its settings
  /// are among the keywords of its calls.
  std::string class_name;
  std::string name;
  bool is_custom = false;  ///< Whether the file says that the class is not Keras's own.
  bool is_operation = false;
  Setting config;
  std::vector<CallSpec> calls;

  /// Those of a model, or the ones inside a wrapper such as TimeDistributed.
  std::vector<LayerSpec> layers;

  /// Of a model, and empty otherwise. A Sequential one is wired up like a functional one.
  std::vector<TensorName> inputs;
  std::vector<TensorName> outputs;

  /// Lazy, as float32, in the layer's own order and without those of `layers`.
  std::vector<Tensor> weights;
  std::optional<std::string> vocabulary;  ///< The text of a lookup's asset.
  std::string weights_fault;  ///< Why the file's weights do not fit the layer, if they do not.

  std::string slot;          ///< The stem of its group's name in a .keras archive.
  bool is_repeated = false;  ///< Whether an earlier nested model has this very layer too.

  bool is_model() const { return !outputs.empty(); }
};

struct KerasFile {
  std::filesystem::path path;
  std::vector<std::shared_ptr<const InputFile>> files;
  int version = 0;  ///< 2 or 3.
  int minor_version = 0;
  bool is_archive = false;
  LayerSpec model;
};

/// Whether the path is an HDF5 file or a .keras archive, even a damaged or an unzipped one. It does
/// not throw.
bool is_keras_file(const std::filesystem::path& path);

/// Reads the structure only, unless the weights are compressed or not little-endian float32: those
/// are unpacked into a temporary file. Loads libhdf5 on the first call.
KerasFile load_keras(const std::filesystem::path& path);

}  // namespace graftwork::keras
