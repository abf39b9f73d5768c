#include "commands/output.h"

#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/paths.h"
#include "graftwork/engine/native.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/formats/inner_path.h"

namespace graftwork::commands {

Options ModelOutput::options(std::string_view usual) {
  Option output = option::path("-o,--output", "Where to save the result; it may be the input",
                               &path, PathRole::Written);
  output.help += usual.empty() ? "" : fmt::format(" (default: {} beside it)", usual);
  output.is_required = usual.empty();
  Option data_file = option::flag_or_path(
      "--save-external-data,--external-data-path",
      "Save tensors in a data file, relative to the output (default: OUTPUT.data)", &data_path_);
  data_file.role = PathRole::WrittenBesideOutput;
  return {
      output, data_file,
      option::size("--external-data-size-threshold",
                   "Save tensors from this size up, such as 16K, in the data file (default: 1024)",
                   &threshold_),
      option::flag("--inline", "Save one file, even if the input has external data", &is_inline_)};
}

void ModelOutput::check_for_onnx(bool may_be_an_engine) const {
  if (names_an_engine(path)) {
    if (!may_be_an_engine) {
      throw Error(ErrorCode::InvalidArgument,
                  "is the name of an engine; `graftwork engine build` makes one", path);
    }
    require_no_layout();
  }
  if (path.empty() && (is_inline_ || asks_for_data_file())) {
    throw misuse("needs an output");
  }
  if (is_inline_ && asks_for_data_file()) {
    throw misuse("the option `inline` rules out the options for external data");
  }
  if (data_path_ && !data_path_->empty()) {
    try {
      checked_inner_path(*data_path_);
    } catch (const Error& error) {
      throw misuse(error.cause());
    }
  }
  require_fitting_extension(path, ".onnx");
}

void ModelOutput::require_no_layout() const {
  if (is_inline_ || asks_for_data_file()) {
    throw only_for_onnx();
  }
}

std::optional<Model> ModelOutput::save(Model model, Check check, const Context& context,
                                       Report& report) const {
  if (path.empty()) {
    if (check) {
      check(model);
    }
    return model;
  }
  if (names_an_engine(path)) {
    save_engine(model, path, context.execution(), [&] {
      if (check) {
        check(model);
      }
    });
    report_written("output", path, report);
    return std::nullopt;
  }
  SaveOptions options = {.data_path = data_path_.value_or(""),
                         .execution = context.execution(),
                         .before_commit = std::move(check)};
  options.external_threshold = threshold_.value_or(options.external_threshold);
  if (is_inline_ || asks_for_data_file()) {
    options.layout = is_inline_ ? DataLayout::Inline : DataLayout::External;
  }
  const SaveReport saved = save_onnx(model, path, options);

  Json& document = report.document;
  document["output"] = {{"path", saved.model_path.string()}, {"bytes", saved.model_bytes}};
  document["output_data"] = nullptr;
  std::string files = fmt::format("{} ({})", path, format_bytes(saved.model_bytes));
  if (!saved.data_path.empty()) {
    document["output_data"] = {{"path", saved.data_path.string()}, {"bytes", saved.data_bytes}};
    files += fmt::format(" and {} ({})", saved.data_path.string(), format_bytes(saved.data_bytes));
  }
  report.text.line("Wrote " + files);
  report.warn(saved.warnings);
  return std::nullopt;
}

}  // namespace graftwork::commands
