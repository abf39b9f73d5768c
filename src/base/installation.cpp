#include "internal/base/installation.h"

#include <dlfcn.h>
#include <link.h>

#include "internal/base/file.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

fs::path file_of_this_code() {
  Dl_info info = {};
  void* entry = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&file_of_this_code), &info, &entry, RTLD_DL_LINKMAP);
  const std::string_view name = entry != nullptr ? static_cast<link_map*>(entry)->l_name : "";
  return real_path_of(name.empty() ? "/proc/self/exe" : name);
}

}  // namespace

fs::path find_installed(std::string_view name) {
  const fs::path own = file_of_this_code().parent_path();
  for (const fs::path& folder : {own, own / "bin", own.parent_path() / "bin"}) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) {
      return folder / name;
    }
  }
  return own / name;
}

}  // namespace graftwork
