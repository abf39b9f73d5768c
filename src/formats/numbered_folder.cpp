#include "internal/formats/numbered_folder.h"

#include "internal/base/name_filter.h"
#include "internal/graph/guards.h"

namespace graftwork {

NumberedFolder::NumberedFolder(const std::filesystem::path& folder, const std::string& names,
                               const Origin& origin)
    : output_(folder) {
  const NamePattern pattern("re:(" + names + ")$");
  std::error_code is_new;
  for (const auto& entry : std::filesystem::directory_iterator(folder, is_new)) {
    if (pattern.matches(entry.path().filename().string())) {
      require_not_an_input(entry.path(), origin);
      superseded_.insert(entry.path().filename());
    }
  }
}

}  // namespace graftwork
