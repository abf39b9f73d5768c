#pragma once

#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// A model as a runtime loads it from memory.
struct OnnxMessage {
  struct DataFile {
    std::string location;
    SourcePtr bytes;
  };

  std::string bytes;  ///< A ModelProto.

  /// The main graph's large initializers, which `bytes` refers to as external data.
  std::vector<DataFile> data_files;
};

/// Reads every tensor but the large initializers. Throws if the model is broken or stripped.
OnnxMessage to_message(const Model& model);

/// For a tool that edits the graph: every large tensor is a data file, and stripped ones stay so.
OnnxMessage to_skeleton_message(const Model& model);

/// The tensors in data files stay lazy.
Model from_message(const OnnxMessage& message);

/// A FunctionProto. Equal functions give equal bytes.
std::string to_bytes(const Function& function);

/// An attribute of the same name and kind, which takes its value from a function's `parameter`.
Attribute as_reference(const Attribute& attribute, std::string parameter);

}  // namespace graftwork
