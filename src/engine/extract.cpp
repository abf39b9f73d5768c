#include "graftwork/engine/extract.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/splice.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/numbered_folder.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace {

SourcePtr or_nothing(std::string bytes) {
  return bytes.empty() ? nullptr : memory_source(std::move(bytes));
}

SourcePtr context_of(const Node& node, const Origin& origin) {
  auto context = node.attribute_or<std::string>("ep_cache_context", "");
  if (node.attribute_or<int64_t>("main_context", 1) == 0) {
    return nullptr;
  }
  if (context.empty() || node.attribute_or<int64_t>("embed_mode", 1) != 0) {
    return or_nothing(std::move(context));
  }
  try {
    return file_source(std::make_shared<InputFile>(
        resolve_inner_path(context, folder_of(origin.path()), origin.path())));
  } catch (const Error& error) {
    throw error.located(origin.path(), describe(node));
  }
}

}  // namespace

std::vector<Engine> find_engines(const Model& model) {
  std::vector<Engine> engines;
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (engine::is_context(node)) {
        engines.push_back({describe(node), node.attribute_or<std::string>("source", ""),
                           context_of(node, model.origin)});
      } else if (node.op.type == "TRTEngineOp" && model.dialect == Dialect::TensorFlow) {
        engines.push_back({describe(node), "TF-TRT",
                           or_nothing(node.attribute_or<std::string>("serialized_segment", ""))});
      }
    }
  }
  return engines;
}

ExtractedEngines extract_engines(const Model& model, const std::filesystem::path& folder,
                                 const Execution& execution) {
  const std::vector<Engine> engines = find_engines(model);
  if (std::ranges::none_of(engines, [](const Engine& engine) { return engine.bytes != nullptr; })) {
    throw Error(ErrorCode::NotFound,
                engines.empty() ? "has no EPContext or TRTEngineOp node"
                                : "holds no engine: its nodes build theirs when they run",
                model.origin.path());
  }
  NumberedFolder output(folder, R"(segment-\d+)", model.origin);
  ExtractedEngines result;
  for (const auto& [node, source, bytes] : engines) {
    if (!bytes) {
      result.warnings.push_back(node + " has no engine of its own");
      continue;
    }
    const std::string name = fmt::format("segment-{}", result.files.size());
    OutputFile file(output.staging() / name);
    ProgressMeter meter(execution, name, bytes->size());
    copy_to_file(*bytes, file, execution, meter);
    file.commit();
    result.files.push_back({name, bytes->size(), node, source});
  }
  output.commit();
  return result;
}

}  // namespace graftwork
