#include "internal/formats/onnx/linked_copy.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/onnx/file_plan.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;

LinkedCopy::LinkedCopy(const Model& model, const fs::path& folder, const Execution& execution)
    : path_(fs::absolute(folder / "model.onnx")) {
  std::map<const InputFile*, std::string> links;  // Empty where there can be none.
  const auto refer = [&](const ByteSource& source) -> std::optional<onnx_io::ExternalRange> {
    const std::optional<FileRange> stored = file_range_of(source);
    if (!stored) {
      return std::nullopt;
    }
    const auto [link, is_new] = links.try_emplace(stored->file.get());
    if (is_new && stored->file->is_still_at_its_path()) {
      const std::string name = fmt::format("linked-{}.data", linked_.size());
      std::error_code failure;  // Some file systems have no links.
      fs::create_symlink(stored->file->absolute_path(), folder / name, failure);
      link->second = failure ? "" : name;
      linked_.push_back(stored->file);
    }
    return link->second.empty()
               ? std::nullopt
               : std::optional(onnx_io::ExternalRange{link->second, stored->offset});
  };
  const onnx_io::FilePlan plan(model, {}, "model.data", refer);
  const uint64_t data_bytes = plan.data_file() ? plan.data_file()->size() : 0;
  ProgressMeter meter(execution, "writing", plan.model_file()->size() + data_bytes);
  for (const auto& [bytes, path] :
       {std::pair(plan.model_file(), path_), std::pair(plan.data_file(), folder / "model.data")}) {
    if (bytes) {
      OutputFile file(path);
      copy_to_file(*bytes, file, execution, meter);
      file.commit();
    }
  }
}

void LinkedCopy::verify_links() const {
  for (const auto& file : linked_) {
    if (!file->is_still_at_its_path()) {
      throw changed_while_read(file->path());
    }
  }
}

}  // namespace graftwork
