#include "formats/tensorflow/locate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "formats/is_folder.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/text_format.h"
#include "formats/wire_message.h"
#include "graftwork/formats/tensorflow/load.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/formats/tensorflow/checkpoint.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace tf {
namespace {

constexpr const char* kStateFile = "checkpoint";
constexpr size_t kMostListed = 4;

bool exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

SourcePtr open(const fs::path& path) { return file_source(std::make_shared<InputFile>(path)); }

std::optional<FileKind> kind_of_text(const SourcePtr& file) {
  const std::string field = first_field_name(file);
  if (field == "node" || field == "library" || field == "versions") {
    return FileKind::GraphDef;
  }
  if (field == "meta_info_def" || field == "graph_def") {
    return FileKind::MetaGraph;
  }
  if (field == "saved_model_schema_version" || field == "meta_graphs") {
    return FileKind::SavedModel;
  }
  return field.ends_with("model_checkpoint_path") ? std::optional(FileKind::CheckpointState)
                                                  : std::nullopt;
}

/// A SavedModel starts as ONNX of IR version 1 would, but for a graph in place of a short name.
/// A GraphDef starts with a node, which has a name and then an operator. A MetaGraphDef starts with
/// notes, which have no text in their second field, or with a GraphDef.
std::optional<FileKind> kind_of_binary(const ByteSource& file) {
  const std::string head = file.read_string(0, std::min<uint64_t>(file.size(), 4096));
  static const RE2 saved_model(R"(\x08\x01\x12([\x80-\xFF]|[\x00-\x7F][\x0A\x12]))", RE2::Latin1);
  static const RE2 graph(
      R"(\x0A[\x80-\xFF]*[\x00-\x7F]\x0A[\x80-\xFF]*[\x00-\x7F][^\x00-\x1F]+\x12[\x01-\x7F][A-Za-z_])",
      RE2::Latin1);
  static const RE2 meta_graph(R"([\x0A\x12][\x80-\xFF]*[\x00-\x7F][\x0A\x12\x22\x2A])",
                              RE2::Latin1);
  const auto starts_with = [&](const RE2& start) {
    return start.Match(head, 0, head.size(), RE2::ANCHOR_START, nullptr, 0);
  };
  if (starts_with(saved_model)) {
    return FileKind::SavedModel;
  }
  if (starts_with(graph)) {
    return FileKind::GraphDef;
  }
  return starts_with(meta_graph) ? std::optional(FileKind::MetaGraph) : std::nullopt;
}

/// "model.ckpt" for any of that checkpoint's files.
fs::path prefix_of(const fs::path& file) {
  static const RE2 part(R"((\.index|\.meta|\.data-\d{5}-of-\d{5}|-[\d?]{5}-of-\d{5})$)",
                        RE2::Latin1);
  std::string name = file.string();
  RE2::Replace(&name, part, "");
  return name;
}

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    names.insert(entry.path().filename().string());
  }
  return names;
}

std::set<std::string> checkpoints_in(const fs::path& folder) {
  std::set<std::string> prefixes;
  for (const std::string& name : names_in(folder)) {
    if (prefix_of(name) != name) {
      prefixes.insert(prefix_of(name).string());
    }
  }
  return prefixes;
}

/// Empty if the folder has none.
fs::path saved_model_in(const fs::path& folder) {
  for (const char* const name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (tf::exists(folder / name)) {
      return folder / name;
    }
  }
  return {};
}

/// TensorFlow Serving keeps each version of a model in a folder with its number.
fs::path version_in(const fs::path& folder) {
  fs::path latest;
  for (const std::string& name : names_in(folder)) {
    if (to_number<uint64_t>(name) && !saved_model_in(folder / name).empty()) {
      latest = folder / name;
    }
  }
  return latest;
}

/// For a file that is said to be one, its reader has the words for what is wrong with it.
bool may_be_checkpoint(const fs::path& prefix) {
  return !prefix.empty() && (has_checkpoint(prefix) || (tf::exists(prefix) && !is_folder(prefix)));
}

std::string suggest_checkpoints(const fs::path& folder) {
  const std::set<std::string> all = checkpoints_in(folder);
  std::vector<std::string> last(all.rbegin(), all.rend());
  last.resize(std::min(last.size(), kMostListed));
  return last.empty() ? ""
                      : fmt::format("; name one with the option `ckpt`, such as '{}'",
                                    fmt::join(last, "' or '"));
}

/// The folder's own files come first: a copied folder must not read the original's weights.
fs::path latest_checkpoint(const fs::path& state_file) {
  const fs::path folder = folder_of(state_file);
  std::string recorded;
  try {
    refuse_lfs_pointer(InputFile(state_file));
    recorded = wire::Message(parse_text(open(state_file), "CheckpointState")).text(1);
  } catch (const Error& error) {
    throw Error(error.code(), error.cause() + suggest_checkpoints(folder), state_file,
                error.subject());
  }
  std::ranges::replace(recorded, '\\', '/');
  const fs::path prefix = prefix_of(recorded);
  const bool stays_inside = prefix.is_relative() && leads_into(folder / prefix, folder);
  for (const fs::path& candidate :
       {folder / prefix.filename(), stays_inside ? folder / prefix : ""}) {
    if (!recorded.empty() && may_be_checkpoint(candidate)) {
      return candidate;
    }
  }
  const std::string hint = suggest_checkpoints(folder);
  throw Error(ErrorCode::NotFound,
              fmt::format("names the checkpoint '{}', which is not in its folder{}", recorded,
                          hint.empty() ? "; give the checkpoint's own path" : hint),
              state_file);
}

fs::path named_checkpoint(const fs::path& folder, const std::string& name) {
  for (const fs::path& candidate : {folder / name, fs::path(name)}) {
    if (is_folder(candidate) && tf::exists(candidate / kStateFile)) {
      return latest_checkpoint(candidate / kStateFile);
    }
    for (const fs::path& prefix : {prefix_of(candidate), candidate}) {
      if (may_be_checkpoint(prefix)) {
        return prefix;
      }
    }
  }
  throw Error(ErrorCode::NotFound,
              fmt::format("has no checkpoint '{}'{}", name, suggest_checkpoints(folder)), folder);
}

Location at_prefix(const fs::path& prefix) {
  const fs::path graph = prefix.string() + ".meta";
  return {tf::exists(graph) ? graph : "", prefix};
}

Location with_weights_at(const fs::path& graph_file, const fs::path& prefix) {
  return {graph_file, has_checkpoint(prefix) ? prefix : ""};
}

Location in_folder(const fs::path& folder, const std::string& checkpoint) {
  const fs::path saved_model = saved_model_in(folder);
  if (!checkpoint.empty()) {
    const Location location = at_prefix(named_checkpoint(folder, checkpoint));
    return location.graph_file.empty() ? Location{saved_model, location.prefix} : location;
  }
  if (!saved_model.empty()) {
    return with_weights_at(saved_model, folder / "variables" / "variables");
  }
  if (tf::exists(folder / kStateFile)) {
    return at_prefix(latest_checkpoint(folder / kStateFile));
  }
  if (const fs::path version = version_in(folder); !version.empty()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("holds versions of a model; give one, such as '{}'", version.string()),
                folder);
  }
  throw Error(
      ErrorCode::NotFound,
      "has no saved_model.pb, and no file 'checkpoint' to say which checkpoint is the latest" +
          suggest_checkpoints(folder),
      folder);
}

/// For a prefix, or a file that only its name ties to one.
bool is_part_of_checkpoint(const fs::path& path) {
  const fs::path prefix = prefix_of(path);
  return tf::exists(path) ? prefix != path && has_checkpoint(prefix) : has_checkpoint(prefix);
}

}  // namespace

std::optional<FileForm> recognise(const SourcePtr& file) {
  if (is_table(*file)) {
    return FileForm{FileKind::Table};
  }
  if (const std::optional<FileKind> kind = kind_of_text(file)) {
    return FileForm{*kind, /*is_text=*/true};
  }
  const std::optional<FileKind> kind = kind_of_binary(*file);
  return kind ? std::optional(FileForm{*kind}) : std::nullopt;
}

Location locate(const fs::path& path, const std::string& checkpoint) {
  if (is_folder(path)) {
    return in_folder(path, checkpoint);
  }
  const std::optional<FileForm> form = tf::exists(path) ? recognise(open(path)) : std::nullopt;
  if (!form && !is_part_of_checkpoint(path)) {
    detect_format(InputFile(path));
    throw Error(ErrorCode::Unsupported, "is not a TensorFlow graph, checkpoint or SavedModel",
                path);
  }
  const FileKind kind = form ? form->kind : FileKind::Table;
  if (kind == FileKind::CheckpointState) {
    return checkpoint.empty() ? at_prefix(latest_checkpoint(path))
                              : in_folder(folder_of(path), checkpoint);
  }
  Location location = {path};
  if (kind == FileKind::Table) {
    location = at_prefix(has_checkpoint(prefix_of(path)) ? prefix_of(path) : path);
  } else if (kind == FileKind::MetaGraph) {
    location = with_weights_at(path, prefix_of(path));
  } else if (kind == FileKind::SavedModel) {
    location = with_weights_at(path, folder_of(path) / "variables" / "variables");
  }
  if (!checkpoint.empty()) {
    location.prefix = named_checkpoint(folder_of(path), checkpoint);
  }
  return location;
}

}  // namespace tf

bool is_tensorflow(const fs::path& path) {
  using namespace tf;
  if (!is_folder(path)) {
    return (tf::exists(path) && recognise(tf::open(path))) || is_part_of_checkpoint(path);
  }
  const auto is_safetensors = [](const std::string& name) {
    return lower_case_extension(name) == ".safetensors";
  };
  return std::ranges::none_of(names_in(path), is_safetensors) &&
         (!saved_model_in(path).empty() || fs::is_regular_file(path / kStateFile) ||
          !checkpoints_in(path).empty() || !version_in(path).empty());
}

}  // namespace graftwork
