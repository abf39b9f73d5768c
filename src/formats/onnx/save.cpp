#include "graftwork/formats/onnx/save.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/onnx/file_plan.h"
#include "formats/onnx/load_bytes.h"
#include "graftwork/formats/onnx/load.h"
#include "internal/base/output_file.h"
#include "internal/base/output_folder.h"
#include "internal/base/text.h"
#include "internal/formats/inner_path.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

/// The input may be replaced as a whole, but it must not lose one of its files to another model.
void protect_input(const Origin& origin, SaveReport& output) {
  for (const auto& file : origin.other_inputs) {
    if (replaces(output.model_path, file->path()) ||
        (!output.data_path.empty() && replaces(output.data_path, file->path()))) {
      throw Error(ErrorCode::InvalidArgument,
                  "saving the model there would destroy its input; choose another name",
                  file->path());
    }
  }
  if (!origin.model_file) {
    return;
  }
  const auto refuse = [&](const fs::path& target) {
    return Error(ErrorCode::InvalidArgument,
                 fmt::format("writing it would destroy the input '{}'; choose another name",
                             origin.path().string()),
                 target);
  };
  const bool has_data = !output.data_path.empty();
  if (has_data && replaces(output.data_path, origin.path())) {
    throw refuse(output.data_path);
  }
  const bool in_place = replaces(output.model_path, origin.path());
  std::vector<fs::path> orphans;
  for (const fs::path& data_file : origin.data_paths) {
    const bool is_replaced = has_data && replaces(output.data_path, data_file);
    if (replaces(output.model_path, data_file)) {
      throw refuse(output.model_path);
    }
    if (is_replaced && !in_place) {
      throw Error(ErrorCode::InvalidArgument,
                  "writing it would destroy an input's weights; choose another name",
                  output.data_path);
    }
    if (in_place && !is_replaced) {
      orphans.push_back(data_file);
    }
  }
  if (!orphans.empty()) {
    // Another model may share them, so they are not removed.
    output.warnings.push_back(fmt::format(
        "the old weights stay on disk in {} that the model no longer uses, such as '{}'",
        count_of(orphans.size(), "data file"), orphans.front().string()));
  }
}

bool names_data_file(const fs::path& model, const fs::path& data_file) {
  try {
    return std::ranges::any_of(load_onnx(model, {.ignore_external_data = true}).origin.data_paths,
                               [&](const fs::path& named) { return replaces(data_file, named); });
  } catch (const Error&) {
    return false;  // It is no model that anyone could use.
  }
}

/// A model that was renamed or copied still names its old data file, and would load the new
/// weights.
void protect_neighbours(const SaveReport& output) {
  std::error_code ignored;
  if (!fs::exists(output.data_path, ignored)) {
    return;
  }
  for (const auto& entry : fs::directory_iterator(folder_of(output.model_path), ignored)) {
    const fs::path& other = entry.path();
    if (lower_case_extension(other) == ".onnx" && entry.is_regular_file(ignored) &&
        !replaces(output.model_path, other) && names_data_file(other, output.data_path)) {
      throw Error(
          ErrorCode::InvalidArgument,
          fmt::format("holds the weights of '{}'; choose another name, or remove that model",
                      other.filename().string()),
          output.data_path);
    }
  }
}

void check_data_path(const SaveReport& output) {
  if (directory_entry_of(output.data_path) == directory_entry_of(output.model_path) ||
      !leads_into(folder_of(output.data_path), folder_of(output.model_path))) {
    throw Error(ErrorCode::InvalidArgument,
                "the data file must be another file than the model, inside the model's folder",
                output.data_path);
  }
}

/// Reads back files that are written but have no names yet. `data` may be null.
Model load_staged(const OutputFile& model, const OutputFile* data) {
  const auto open = [](const OutputFile& file) {
    return file_source(std::make_shared<InputFile>(file.staged_path()));
  };
  const SourcePtr data_bytes = data != nullptr ? open(*data) : memory_source("");
  return onnx_io::load_bytes(
      open(model), [&](const std::string& /*location*/) { return SourcePtr(data_bytes); });
}

onnx_io::FilePlan plan_files(const Model& model, const SaveOptions& options,
                             const fs::path& data_location) {
  try {
    return {model, options, data_location.string()};
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace

SaveReport save_onnx(const Model& model, const fs::path& path, const SaveOptions& options) {
  const fs::path data_location = checked_inner_path(
      options.data_path.empty() ? path.filename().string() + ".data" : options.data_path);
  const onnx_io::FilePlan plan = plan_files(model, options, data_location);

  SaveReport report = {
      .model_path = path, .model_bytes = plan.model_file()->size(), .warnings = plan.warnings()};
  if (plan.data_file()) {
    report.data_path = path.parent_path() / data_location;
    report.data_bytes = plan.data_file()->size();
    check_data_path(report);
  }
  protect_input(model.origin, report);
  protect_neighbours(report);

  const Execution& execution = options.execution;
  ProgressMeter meter(execution, "writing", report.model_bytes + report.data_bytes);
  std::optional<OutputFolder> shelf;  // Never committed: it only lends the two files their names.
  OutputFile model_output(path);
  copy_to_file(*plan.model_file(), model_output, execution, meter);
  const auto check = [&](OutputFile* data_output) {
    if (options.before_commit) {
      Model written = load_staged(model_output, data_output);
      written.origin.staged_path = [&] {
        if (data_output != nullptr && !shelf) {
          const fs::path& folder = shelf.emplace(folder_of(path) / ".graftwork-shelf").staging();
          fs::create_directories((folder / data_location).parent_path());
          model_output.stage_at(folder / path.filename());
          data_output->stage_at(folder / data_location);
        }
        return model_output.staged_path();
      };
      options.before_commit(written);
    }
    model.origin.verify_unchanged();
  };
  if (!plan.data_file()) {
    check(nullptr);
    model_output.commit();
    return report;
  }

  OutputFile data_output(report.data_path);
  copy_to_file(*plan.data_file(), data_output, execution, meter);
  check(&data_output);
  commit_pair(model_output, data_output, [&](OutputFile& interim, const std::string& data_name) {
    const Execution quiet = {.threads = execution.threads};
    ProgressMeter no_meter(quiet, {}, 0);
    const fs::path location = data_location.parent_path() / data_name;
    copy_to_file(*plan.model_file_for(location.string()), interim, quiet, no_meter);
  });
  return report;
}

}  // namespace graftwork
