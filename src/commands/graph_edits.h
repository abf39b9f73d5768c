#pragma once

#include <string>

#include "commands/options/constants.h"
#include "commands/run_settings.h"

namespace graftwork::commands {

/// The options for what is done with a TensorFlow graph once it is loaded.
struct GraphEdits {
  Ports inputs;
  Names outputs;
  Names excluded;
  Constants constants;  ///< For `write_graph` and `Converter`.
  bool freezes = false;
  std::string graph_path;
  std::string tensorboard_folder;

  Option inputs_option();
  Options output_options();
  Option tensorboard_option();
  Options all_options();

  /// Sets the inputs and outputs. For an ONNX model, throws if an option for TensorFlow was given.
  void cut(Model& model) const;
  void refuse_tensorflow_options() const;

  void freeze_if_asked(Model& model, Report& report) const;
  bool saves() const { return !graph_path.empty() || !tensorboard_folder.empty(); }
  void save_if_asked(const Model& model, const Context& context, Report& report) const;

  /// Makes the edits and saves the result as a GraphDef, or returns it if `output` is empty.
  Outcome write_graph(Model model, const std::string& output, const RunSettings& runs,
                      const Context& context, Report report) const;
};

}  // namespace graftwork::commands
