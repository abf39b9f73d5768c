#include "graftwork/runtime/compile.h"

#include <cerrno>
#include <cstdlib>

#include "graftwork/formats/onnx/load.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(fs::temp_directory_path() / "graftwork-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) {
      throw Error::from_errno(errno, "make a folder there (TMPDIR picks it)", path_);
    }
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

std::optional<Model> compile_with_provider(const Model& model, const RuntimeOptions& options) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "compiled.onnx";
  RuntimeOptions compiling = options;
  compiling.session_entries.insert(
      {{"ep.context_enable", "1"}, {"ep.context_embed_mode", "1"}, {"ep.context_file_path", path}});
  {
    // The provider optimizes by itself, and would not know the runtime's own fused operators.
    const Session session(to_message(model), compiling, /*optimize=*/false);
  }
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    return std::nullopt;
  }
  return load_onnx(path);  // It keeps the file open.
}

}  // namespace graftwork
