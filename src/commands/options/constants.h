#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "commands/options/types.h"
#include "graftwork/surgery/insert.h"
#include "graftwork/tensor/tensor_map.h"

// The options that take constants: 0.5, true, [[1,2],[3,4]], an array or a .npy file.
namespace graftwork::commands {

/// Values by name, which take the types of the inputs that they are for.
struct Constants {
  std::map<std::string, std::variant<Tensor, std::filesystem::path>> entries;

  bool empty() const { return entries.empty(); }

  /// Reads the files.
  TensorMap load() const;
};

/// A node's inputs. Text is read once the model is known, as a tensor may be called "12".
struct Operands {
  std::vector<NodeInput> entries;
  std::filesystem::path folder;  ///< Where relative paths start.

  /// Reads the files.
  std::vector<NodeInput> resolve(const Model& model) const;
};

namespace option {

/// `--constant-inputs NAME=VALUE`.
Option constant_inputs(Constants* target);

Option operands(const char* names, std::string help, Operands* target);

}  // namespace option

/// Lists the `constants` that `model` has in place of inputs, and warns of the inputs that are no
/// longer read. Does nothing if there are none.
void report_constant_inputs(const TensorMap& constants, const Model& model, Report& report);

}  // namespace graftwork::commands
