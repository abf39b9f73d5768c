#include "internal/base/installation.h"

#include "internal/base/system.h"

namespace graftwork {
namespace fs = std::filesystem;

fs::path find_installed(std::string_view name) {
  const fs::path own = os::file_of_this_code().parent_path();
  for (const fs::path& folder : {own, own / "bin", own.parent_path() / "bin"}) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) {
      return folder / name;
    }
  }
  return own / name;
}

}  // namespace graftwork
