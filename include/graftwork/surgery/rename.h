#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/runtime/verify_results.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

struct RenameOptions {
  enum class Kinds : uint8_t { Both, Tensors, Dimensions };

  /// New names by old ones, for tensors of the main graph and for dimensions. All change at once,
  /// so two may swap.
  TextMap names;

  Kinds kinds = Kinds::Both;
};

/// New names by old ones.
struct RenameReport {
  TextMap tensors;
  TextMap dimensions;
  TextMap displaced;  ///< Inner tensors that had one of the new names.
  std::vector<std::string> warnings;
};

/// The names of the main graph's tensors and of all dimensions. It changes nothing.
std::set<std::string> renamable_names(Model& model);

/// A dimension changes in each declaration, also inside an expression such as "past + length".
/// Throws on an unknown name, and if two inputs or outputs would have one name; the model may then
/// be half changed.
RenameReport rename_in_model(Model& model, const RenameOptions& options);

/// Throws `CheckFailed` unless `renamed` gives what `original` gives under the old names. The
/// options may use either name of a tensor, and the old one wins.
VerifyReport verify_renaming(const Model& original, const Model& renamed,
                             const RenameReport& report, const VerifyOptions& options = {});

}  // namespace graftwork
