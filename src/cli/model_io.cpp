#include "cli/model_io.h"

#include <fmt/format.h>

#include <cmath>
#include <future>
#include <nlohmann/json.hpp>

#include "cli/paths.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/versions.h"
#include "internal/formats/tensorflow/interface.h"

namespace graftwork::cli {

namespace {

void require_output(const std::string& output) {
  if (output.empty()) {
    throw Error(ErrorCode::InvalidArgument, "needs an output");
  }
}

}  // namespace

Error only_for_onnx() {
  return {ErrorCode::InvalidArgument, "the flags for external data apply only to ONNX models"};
}

void report_interface(const Model& model, size_t row_limit, Report& report) {
  const Graph& graph = *model.graph;
  for (const bool are_inputs : {true, false}) {
    Json& entries = report.document[are_inputs ? "inputs" : "outputs"] = Json::array();
    std::vector<Text::Row> rows;
    for (const Value* const value : are_inputs ? graph.inputs() : graph.outputs()) {
      const ModelSummary::Port port = {value->name(),
                                       are_inputs ? value->type : graph.output_type(rows.size()),
                                       tf::signature_key_of(model, *value)};
      entries.push_back(to_json(port));
      rows.push_back(to_row(port));
    }
    report.text.section(are_inputs ? "Inputs:" : "Outputs:", rows, row_limit);
  }
}

void run_checkpoint_job(const std::string& input, const std::string& output, Console& console,
                        const Planner& planner, bool verify) {
  require_output(output);
  if (console.held_model(input) != nullptr) {
    throw Error(ErrorCode::InvalidArgument, "takes the path of a checkpoint, and not a graph");
  }
  const DenseView view = open_dense(input);
  Report report = {.document = {{"input", input}}};
  const CheckpointJob job = apply_plan(view, planner(view, report));
  JobOptions options = {console.execution(), console.task_runner()};
  if (verify) {
    options.check = [&](const std::filesystem::path& staged) {
      verify_written(job, staged, options.execution);
    };
  }
  const CheckpointOutput saved = run_job(job, output, options);
  if (verify) {
    report.document["verified"] = {{"method", "read"}};
    report.text.line("Verified that each tensor reads back the same");
  }
  report.document["output"] = {{"path", saved.path.string()}, {"bytes", saved.file_bytes}};
  report.text.line(fmt::format("Wrote {} ({})", output, format_bytes(saved.file_bytes)));
  console.report(std::move(report.document), report.text,
                 concatenated(std::move(report.warnings), saved.warnings));
}

Check followed_by(Check check, std::function<void()> save_others) {
  return [check = std::move(check), save_others = std::move(save_others)](const Model& written) {
    if (check) {
      check(written);
    }
    save_others();
  };
}

void ReadingCommand::require_plain_source() const {
  if (ignore_external_data_ || !external_data_dir_.empty()) {
    throw only_for_onnx();
  }
  source_.require_none();
}

bool ReadingCommand::input_is_checkpoint() const {
  const bool found = source_.names_safetensors(input_);
  if (found) {
    require_plain_source();
  }
  return found;
}

void WritingCommand::require_plain_layout() const {
  if (save_options().layout != DataLayout::Auto) {
    throw only_for_onnx();
  }
}

void WritingCommand::run_on_checkpoint(const Planner& planner) const {
  require_plain_layout();
  run_checkpoint_job(input(), output_, console(), planner);
}

std::vector<Argument> ReadingCommand::arguments() {
  const std::vector<Argument> own = {
      {"MODEL", "", "The model to read", &input_, /*required=*/true},
      {"--external-data-dir,--load-external-data,--ext", "DIR",
       "The folder of the external data (default: the model's)", &external_data_dir_},
      {"--ignore-external-data", "", "Open no data file; an error if its data is needed",
       &ignore_external_data_}};
  return reads_tensorflow() ? concatenated(own, source_.arguments()) : own;
}

Model ReadingCommand::load() const {
  Model model = load_any_version();
  require_known_versions(model);
  return model;
}

Model ReadingCommand::load_any_version() const {
  const LoadOptions options = {external_data_dir_, ignore_external_data_};
  const Model* const held = console_->held_model(input_);
  if (held != nullptr && held->dialect != Dialect::Onnx && !reads_tensorflow()) {
    throw Error(ErrorCode::Unsupported, "is a TensorFlow model; convert it to ONNX first",
                held->origin.path());
  }
  return reads_tensorflow() || held != nullptr ? source_.load(input_, options)
                                               : load_onnx(input_, options);
}

std::vector<Argument> WritingCommand::arguments() {
  const bool needs_output = usual_output() == nullptr;
  const std::string usual =
      needs_output ? "" : fmt::format(" (default: {} beside it)", usual_output());
  return concatenated(
      ReadingCommand::arguments(),
      {{"-o,--output", "FILE", "Where to save the result; it may be the input" + usual, &output_,
        needs_output},
       {"--save-external-data,--external-data-path", "[PATH]",
        "Save tensors in a data file, relative to the output (default: OUTPUT.data)", &data_path_},
       {"--external-data-size-threshold", "SIZE",
        "Save tensors from this size up, such as 16K, in the data file (default: 1024)",
        &threshold_},
       {"--inline", "", "Save one file, even if the input has external data", &inline_},
       console().threads_argument()});
}

SaveOptions WritingCommand::save_options() const {
  if (!console().keeps_results() || inline_ || data_path_ || !threshold_.empty()) {
    require_output(output_);
  }
  if (inline_ && (data_path_ || !threshold_.empty())) {
    throw Error(ErrorCode::InvalidArgument, "--inline rules out the flags for external data");
  }
  SaveOptions options = {.data_path = data_path_.value_or(""), .execution = console().execution()};
  if (inline_ || data_path_ || !threshold_.empty()) {
    options.layout = inline_ ? DataLayout::Inline : DataLayout::External;
  }
  if (!options.data_path.empty()) {
    try {
      checked_inner_path(options.data_path);
    } catch (const Error& error) {
      throw Error(ErrorCode::InvalidArgument, error.cause());
    }
  }
  if (!threshold_.empty()) {
    options.external_threshold = parse_bytes(threshold_);
  }
  return options;
}

void WritingCommand::require_onnx_output() const {
  save_options();
  require_fitting_extension(output_, ".onnx");
}

void WritingCommand::run() {
  if (output_.empty() && usual_output() != nullptr && !console().keeps_results()) {
    output_ = std::filesystem::path(input()).parent_path() / usual_output();
  }
  require_onnx_output();
  // The table is built on this thread, whose heap grows in larger steps than a new thread's.
  std::future<Model> loading = std::async([this] { return load(); });
  load_standard_operators();
  Model model = loading.get();
  Report report = {.document = {{"input", input()}}};
  Check check = make_check(model, report);
  change(model, report);
  save(model, std::move(check), report);
}

void WritingCommand::save(const Model& model, Check check, Report& report) const {
  SaveOptions options = save_options();
  auto& [document, text, warnings] = report;
  if (output_.empty()) {
    if (check) {
      check(model);
    }
    console().keep(model);
    console().report(std::move(document), text, warnings);
    return;
  }
  options.before_commit = std::move(check);
  const SaveReport saved = save_onnx(model, output_, options);

  document["output"] = {{"path", saved.model_path.string()}, {"bytes", saved.model_bytes}};
  document["output_data"] = nullptr;
  std::string files = fmt::format("{} ({})", output_, format_bytes(saved.model_bytes));
  if (!saved.data_path.empty()) {
    document["output_data"] = {{"path", saved.data_path.string()}, {"bytes", saved.data_bytes}};
    files += fmt::format(" and {} ({})", saved.data_path.string(), format_bytes(saved.data_bytes));
  }
  text.line("Wrote " + files);
  console().report(std::move(document), text, concatenated(std::move(warnings), saved.warnings));
}

Json to_json(const ModelSummary::Port& port) {
  const auto& [name, type, key] = port;
  Json shape = type.shape ? Json::array() : Json();
  for (const Dimension& dimension : type.shape.value_or(std::vector<Dimension>())) {
    const Json symbol = dimension.symbol.empty() ? Json() : Json(dimension.symbol);
    shape.push_back(dimension.size ? Json(*dimension.size) : symbol);
  }
  const std::string dtype = type.other.empty() ? name_of(type.dtype) : type.other;
  Json entry = {{"name", name}, {"dtype", dtype}, {"shape", shape}};
  if (!key.empty()) {
    entry["key"] = key;
  }
  return entry;
}

Json to_json(const TensorLabel& tensor) {
  return {{"name", tensor.name},
          {"dtype", name_of(tensor.dtype)},
          {"shape", tensor.shape},
          {"bytes", tensor.bytes},
          {"role", name_of(tensor.role)}};
}

Json to_json(const Difference& difference) {
  // JSON has no infinity.
  const auto number = [](double value) { return std::isfinite(value) ? Json(value) : Json("inf"); };
  return {{"compared", difference.compared},
          {"differing", difference.differing},
          {"max_abs_error", number(difference.max_absolute)},
          {"max_rel_error", number(difference.max_relative)},
          {"mean_abs_error", number(difference.mean_absolute)}};
}

Text::Row to_row(const TensorLabel& tensor) {
  return {tensor.name, format_tensor_type(tensor.dtype, tensor.shape)};
}

Text::Row to_row(const ModelSummary::Port& port) {
  Text::Row row = {port.name, format_type(port.type)};
  if (!port.key.empty()) {
    row.push_back(fmt::format("'{}' in the signature", port.key));
  }
  return row;
}

std::string format_tensor_type(DType dtype, const Shape& shape) {
  return name_of(dtype) + " " + format_shape(shape);
}

}  // namespace graftwork::cli
