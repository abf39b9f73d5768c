#include "internal/runtime/compile.h"

#include "graftwork/formats/onnx/load.h"
#include "internal/base/output_folder.h"
#include "internal/runtime/session.h"

namespace graftwork {
namespace fs = std::filesystem;

std::optional<Model> compile_with_provider(const Model& model, const RuntimeOptions& options) {
  // It is never committed. If a kill leaves it, the next run removes it.
  const OutputFolder folder(fs::temp_directory_path() / "graftwork-compiled");
  fs::permissions(folder.staging(), fs::perms::owner_all);
  const fs::path path = folder.staging() / "compiled.onnx";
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
