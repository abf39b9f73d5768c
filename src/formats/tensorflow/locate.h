#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "graftwork/tensor/source.h"

namespace graftwork::tf {

enum class FileKind : uint8_t { GraphDef, MetaGraph, SavedModel, CheckpointState, Table };

struct FileForm {
  FileKind kind = FileKind::GraphDef;
  bool is_text = false;
};

/// By its content; nothing if it is not one of TensorFlow's.
std::optional<FileForm> recognise(const SourcePtr& file);

/// The files of a model. Either may be empty.
struct Location {
  std::filesystem::path graph_file;
  std::filesystem::path prefix;
};

/// From a folder, a file or a prefix, and the name of a checkpoint if one was given. Throws,
/// saying what to give instead, if that is no model.
Location locate(const std::filesystem::path& path, const std::string& checkpoint);

}  // namespace graftwork::tf
