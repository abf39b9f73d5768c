#pragma once

#include <filesystem>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

/// Writes a model for a program that reads it at once, into a folder that holds nothing else.
/// External tensors that lie unchanged in a file are not copied: a link leads to that file.
class LinkedCopy {
 public:
  LinkedCopy(const Model& model, const std::filesystem::path& folder, const Execution& execution);

  const std::filesystem::path& path() const { return path_; }

  /// Throws if a link no longer leads to the bytes that the model has.
  void verify_links() const;

 private:
  std::filesystem::path path_;
  std::vector<std::shared_ptr<const InputFile>> linked_;
};

}  // namespace graftwork
