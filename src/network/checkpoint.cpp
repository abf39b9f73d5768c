#include "graftwork/network/checkpoint.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graftwork/formats/safetensors/checkpoint.h"
#include "internal/base/output_folder.h"
#include "internal/formats/safetensors/file.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace {

using Json = nlohmann::json;

constexpr const char* kCheckpointKey = "graftwork.checkpoint";
constexpr int kCheckpointVersion = 1;

Tensor parameter_of(const Model& model, const std::string& key, const Json& record) {
  const Value* const value = model.graph->find_value(key);
  const Constant* const constant = value != nullptr ? value->initializer() : nullptr;
  if (constant == nullptr || constant->tensor.is_absent() ||
      constant->tensor.shape() != record.at("shape").get<Shape>()) {
    throw Error(ErrorCode::Unsupported,
                "is no longer as it was built; save the checkpoint before folding or cutting",
                model.origin.path(), describe("parameter", key));
  }
  return cast_tensor(constant->tensor, parse_dtype(record.at("dtype").get<std::string>()),
                     Overflow::ClampFinite);
}

}  // namespace

void record_checkpoint(const BoundCheckpoint& checkpoint, Model& model) {
  Json document = {{"version", kCheckpointVersion}, {"tensors", Json::object()}};
  for (const auto& [key, tensor] : checkpoint.tensors) {
    document["tensors"][key] = {{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
  }
  if (checkpoint.config) {
    document["config"] = *checkpoint.config;
  }
  std::erase_if(model.metadata,
                [](const Property& property) { return property.key == kCheckpointKey; });
  model.metadata.push_back(
      {kCheckpointKey, document.dump(-1, ' ', true, Json::error_handler_t::replace)});
}

BoundCheckpoint recorded_checkpoint(const Model& model, std::vector<std::string>* warnings) {
  const auto stored = std::ranges::find(model.metadata, kCheckpointKey, &Property::key);
  if (stored == model.metadata.end()) {
    throw Error(ErrorCode::Unsupported, "was not built from a checkpoint by the network builder",
                model.origin.path());
  }
  try {
    const Json document = Json::parse(stored->value);
    if (document.at("version") != kCheckpointVersion) {
      throw Error(ErrorCode::Unsupported, "has a record of its checkpoint from a later Graftwork",
                  model.origin.path());
    }
    BoundCheckpoint checkpoint;
    for (const auto& [key, record] : document.at("tensors").items()) {
      checkpoint.tensors.emplace(key, parameter_of(model, key, record));
    }
    const auto was_rounded = [&](const auto& entry) {
      const DType held = model.graph->find_value(entry.first)->initializer()->tensor.dtype();
      return held != entry.second.dtype() && bits_of(held) <= bits_of(entry.second.dtype());
    };
    if (warnings != nullptr && std::ranges::any_of(checkpoint.tensors, was_rounded)) {
      warnings->emplace_back(
          "the model was built in a narrower type, so the checkpoint's tensors come back rounded");
    }
    if (document.contains("config")) {
      checkpoint.config = document.at("config").get<std::string>();
    }
    return checkpoint;
  } catch (const Json::exception&) {
    throw Error(ErrorCode::InvalidInput, "has a damaged record of its checkpoint",
                model.origin.path());
  }
}

uint64_t save_checkpoint(const BoundCheckpoint& checkpoint, const std::filesystem::path& folder,
                         const Execution& execution) {
  require_checkpoint_folder(folder, std::string(kUsualFileName));
  OutputFolder output(folder);
  const SourcePtr bytes = safetensors_source({checkpoint.tensors, TextMap{{"format", "pt"}}});
  ProgressMeter meter(execution, "writing the checkpoint", bytes->size());
  OutputFile file(output.staging() / kUsualFileName);
  copy_to_file(*bytes, file, execution, meter);
  file.commit();
  if (checkpoint.config) {
    write_file(output.staging() / kConfigName, *checkpoint.config);
  }
  output.commit(checkpoint_files_in(folder, std::string(kUsualFileName)));
  return bytes->size();
}

}  // namespace graftwork
