#include "internal/formats/keras/load.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/keras/layer_config.h"
#include "formats/keras/parse_config.h"
#include "formats/keras/weights.h"
#include "formats/zip_archive.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"
#include "internal/tensor/file_source.h"

namespace graftwork::keras {
namespace {

constexpr const char* kArchiveKind = ".keras archive";
constexpr std::string_view kZipSignature = "PK\x03\x04";
constexpr uint64_t kHeadBytes = 64;
constexpr uint64_t kMostCalls = 100'000;
constexpr const char* kMetadataMember = "metadata.json";
constexpr const char* kConfigMember = "config.json";
constexpr const char* kWeightsMember = "model.weights.h5";

std::string head_of(const ByteSource& bytes) {
  return bytes.read_string(0, std::min(bytes.size(), kHeadBytes));
}

void read_version(const std::string& version, KerasFile& result) {
  if (version.starts_with("2.") || version.starts_with("3.")) {
    const std::string minor = version.substr(2, version.find_first_not_of("0123456789", 2) - 2);
    result.version = version.front() - '0';
    result.minor_version = to_number<int>(minor).value_or(0);
    return;
  }
  if (version.empty()) {
    throw Error(ErrorCode::Unsupported,
                "names no Keras version; only files from Keras 2 and 3 can be read");
  }
  throw Error(ErrorCode::Unsupported,
              fmt::format("is from Keras {}; only files from Keras 2 and 3 can be read", version));
}

/// A nested model's layers count for each call of it, so a small file can ask for very many.
uint64_t count_calls(const LayerSpec& owner) {
  uint64_t count = 0;
  for (const LayerSpec& layer : owner.layers) {
    count += std::max<uint64_t>(layer.calls.size(), 1) * (1 + count_calls(layer));
    if (count > kMostCalls) {
      throw Error(ErrorCode::LimitExceeded, fmt::format("has over {} calls of layers", kMostCalls));
    }
  }
  return count;
}

LayerSpec read_model(const std::string& config, int version) {
  LayerSpec model = read_layer(parse_config(config), version);
  if (!model.is_model()) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("holds a model of the class '{}', whose wiring is Python code; export "
                            "it as a SavedModel with model.export, and convert that",
                            model.class_name));
  }
  count_calls(model);
  return model;
}

void read_h5(const SourcePtr& bytes, KerasFile& result) {
  Hdf5File file(bytes);
  const std::vector<std::string> config = file.strings("", "model_config");
  if (config.empty()) {
    const bool has_weights = file.has("layers") || file.has("vars") ||
                             !file.strings("", "layer_names").empty() ||
                             !file.strings("", "layer_names0").empty();
    throw Error(ErrorCode::InvalidInput,
                has_weights ? "holds only weights, and not the model's layers; save it with "
                              "model.save instead of model.save_weights"
                            : "is an HDF5 file, but holds no Keras model");
  }
  const std::vector<std::string> version = file.strings("", "keras_version");
  read_version(version.empty() ? "" : version.front(), result);
  result.model = read_model(config.front(), result.version);
  bind_h5_weights(file, result.model, result.version);
}

void read_members(const ReadMember& read, KerasFile& result) {
  const auto text_of = [&](const char* name) {
    const SourcePtr bytes = read(name, true);
    return decode_text(bytes->read_string(0, bytes->size()));
  };
  result.is_archive = true;
  read_version(parse_config(text_of(kMetadataMember))["keras_version"].text(), result);
  result.model = read_model(text_of(kConfigMember), result.version);
  Hdf5File file(read(kWeightsMember, true));
  bind_archive_weights(file, read, result.model, result.version);
}

void read_archive(const SourcePtr& bytes, KerasFile& result) {
  const ZipArchive archive(bytes, kArchiveKind);
  const auto read = [&](const std::string& name, bool is_required) -> SourcePtr {
    if (!is_required && !archive.has(name)) {
      return nullptr;
    }
    return name == kWeightsMember ? archive.member(name) : memory_source(archive.text(name));
  };
  read_members(read, result);
}

void read_folder(KerasFile& result) {
  const auto read = [&](const std::string& name, bool is_required) -> SourcePtr {
    if (!is_required && !std::filesystem::exists(result.path / name)) {
      return nullptr;
    }
    SourcePtr bytes =
        file_source(result.files.emplace_back(std::make_shared<InputFile>(result.path / name)));
    if (name != kWeightsMember && bytes->size() > limits::kTextFileBytes) {
      throw Error(ErrorCode::LimitExceeded, fmt::format("has a {} of over 100 MiB", name));
    }
    return bytes;
  };
  read_members(read, result);
}

}  // namespace

bool is_keras_file(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return std::filesystem::exists(path / kMetadataMember, ignored) &&
           std::filesystem::exists(path / kWeightsMember, ignored);
  }
  try {
    const SourcePtr bytes = file_source(std::make_shared<InputFile>(path));
    const std::string head = head_of(*bytes);
    if (!head.starts_with(kZipSignature)) {
      return head.starts_with(kHdf5Signature);
    }
    // Keras writes that member first, which tells even an archive whose end is lost.
    return head.find(kMetadataMember) != std::string::npos ||
           ZipArchive(bytes, kArchiveKind).has(kWeightsMember);
  } catch (const Error&) {
    return false;
  }
}

KerasFile load_keras(const std::filesystem::path& path) {
  try {
    KerasFile result = {.path = path};
    if (std::filesystem::is_directory(path)) {
      read_folder(result);
      return result;
    }
    const SourcePtr bytes =
        file_source(result.files.emplace_back(std::make_shared<InputFile>(path)));
    const std::string head = head_of(*bytes);
    if (head.starts_with(kHdf5Signature)) {
      read_h5(bytes, result);
    } else if (head.starts_with(kZipSignature)) {
      read_archive(bytes, result);
    } else {
      throw Error(ErrorCode::InvalidInput, "is neither an .h5 file nor a .keras archive");
    }
    return result;
  } catch (const Error& error) {
    throw error.located(path);
  }
}

}  // namespace graftwork::keras
