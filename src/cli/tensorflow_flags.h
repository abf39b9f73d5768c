#pragma once

#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/notation.h"
#include "graftwork/formats/onnx/load.h"

namespace graftwork::cli {

struct Report;

/// The flags that choose a TensorFlow model among the files at a path.
class SourceFlags {
 public:
  explicit SourceFlags(const Console& console) : console_(&console) {}

  std::vector<Argument> arguments();

  // What a word names, be it a path or a model in memory.
  bool names_tensorflow(const std::string& word) const;
  bool names_keras(const std::string& word) const;
  bool names_safetensors(const std::string& word) const;

  /// An ONNX or a TensorFlow model, or a Keras file as ONNX. Throws if flags were given that do not
  /// apply to it.
  Model load(const std::string& path, const LoadOptions& onnx = {}) const;

  /// The second of two models. The flags apply to it if they do not to the first, or if it is a
  /// folder.
  Model load_other(const std::string& path, const Model& first) const;

  /// Throws if any was given.
  void require_none() const;

 private:
  const Console* console_;
  std::string checkpoint_;
  Words tags_;
  std::string signature_;
};

/// The flags for what is done with a TensorFlow graph once it is loaded. Each adds to the report.
struct GraphFlags {
  Words inputs;
  Words outputs;
  Words excluded;
  bool freezes = false;
  std::string graph_path;
  std::string tensorboard_folder;

  Argument inputs_argument();
  std::vector<Argument> output_arguments();
  Argument freeze_argument();
  Argument graph_argument();
  Argument tensorboard_argument();

  /// Sets the inputs and outputs. For an ONNX model, throws if a flag for TensorFlow was given.
  void cut(Model& model) const;

  void freeze_if_asked(Model& model, Report& report) const;
  bool saves() const { return !graph_path.empty() || !tensorboard_folder.empty(); }
  void save_if_asked(const Model& model, Console& console, Report& report) const;
};

}  // namespace graftwork::cli
