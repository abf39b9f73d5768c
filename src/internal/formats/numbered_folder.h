#pragma once

#include "graftwork/graph/model.h"
#include "internal/base/output_folder.h"

namespace graftwork {

/// An output folder of files such as "segment-0", which takes the place of an earlier run's.
class NumberedFolder {
 public:
  /// `names` is a regular expression. Throws if the model is read from a file that it matches.
  NumberedFolder(const std::filesystem::path& folder, const std::string& names,
                 const Origin& origin);

  const std::filesystem::path& staging() const { return output_.staging(); }
  void commit() { output_.commit(superseded_); }

 private:
  std::set<std::filesystem::path> superseded_;
  OutputFolder output_;
};

}  // namespace graftwork
