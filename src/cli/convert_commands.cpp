#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/running.h"
#include "graftwork/convert/convert.h"
#include "graftwork/formats/tensorflow/load.h"
#include "graftwork/formats/tensorflow/save.h"
#include "internal/formats/detect.h"

namespace graftwork::cli {
namespace {

/// Saves a TensorFlow model as a GraphDef.
void write_graph(Model model, const std::string& output, const GraphFlags& graph,
                 const VerifyFlags& verify, Console& console, Report report) {
  graph.cut(model);
  GraphDefOptions options = {console.execution(), verify.make_check(model, console, report)};
  if (graph.saves()) {
    options.before_commit = followed_by(std::move(options.before_commit),
                                        [&] { graph.save_if_asked(model, console, report); });
  }
  graph.freeze_if_asked(model, report);
  report_interface(model, console.row_limit(), report);
  GraphDefReport saved;
  if (!output.empty()) {
    saved = save_graph_def(model, output, options);
    report.document["output"] = {{"path", output}, {"bytes", saved.bytes}};
    report.text.line(fmt::format("Wrote {} ({})", output, format_bytes(saved.bytes)));
  } else {
    if (options.before_commit) {
      options.before_commit(model);
    }
    console.keep(model);
  }
  console.report(std::move(report.document), report.text,
                 concatenated(std::move(report.warnings), saved.warnings));
}

class FreezeCommand final : public Command {
 public:
  explicit FreezeCommand(Console& console) : console_(&console), source_(console) {}

  Description describe() const override {
    return {"freeze", "Make one TensorFlow graph of a SavedModel or a checkpoint",
            "graftwork freeze saved_model/ -o frozen.pb --signature serving_default"};
  }

  std::vector<Argument> arguments() override {
    const std::vector<Argument> own = {
        {"MODEL", "", "A SavedModel, a checkpoint's folder or prefix, or a graph", &input_,
         /*required=*/true},
        {"-o,--output", "FILE", "Where to save the graph: .pb, or .pbtxt for text", &output_,
         /*required=*/true},
        graph_.inputs_argument(),
        graph_.tensorboard_argument(),
        console_->threads_argument()};
    return concatenated(own, source_.arguments(), graph_.output_arguments(), verify_.arguments(),
                        verify_.run.tensorflow_arguments());
  }

  void run() override {
    if (!names_a_graph_def(output_) && !(output_.empty() && console_->keeps_results())) {
      throw Error(ErrorCode::InvalidArgument, "the name must end in .pb or .pbtxt", output_);
    }
    graph_.freezes = true;
    Model model = source_.load(input_);
    if (model.dialect != Dialect::TensorFlow) {
      throw Error(ErrorCode::Unsupported,
                  "holds no TensorFlow graph; `graftwork fold` is for ONNX models, and `convert` "
                  "for Keras files",
                  input_);
    }
    write_graph(std::move(model), output_, graph_, verify_, *console_,
                {.document = {{"input", input_}}});
  }

 private:
  Console* console_;
  std::string input_;
  std::string output_;
  SourceFlags source_;
  GraphFlags graph_;
  VerifyFlags verify_;
};

class ConvertCommand final : public VerifiedCommand {
 public:
  using VerifiedCommand::VerifiedCommand;

  Description describe() const override {
    return {"convert", "Convert a TensorFlow or Keras model to ONNX, or save a model again",
            "graftwork convert saved_model/ -o model.onnx --inputs-as-nchw image --verify"};
  }

  std::vector<Argument> arguments() override {
    const std::vector<Argument> own = {
        graph_.inputs_argument(),
        graph_.freeze_argument(),
        graph_.graph_argument(),
        graph_.tensorboard_argument(),
        {"--opset", "N", "The ONNX opset to convert to, from 13 to 23 (default: 18)", &opset_},
        {"--inputs-as-nchw", "NAME", "Inputs that are to take their channels first",
         &inputs_as_nchw_},
        {"--python", "PROGRAM", "The Python whose Keras --verify runs (default: python3)",
         &python_}};
    std::vector<Argument> shared = VerifiedCommand::arguments();
    const auto is_shapes = [](const Argument& each) {
      return each.names.starts_with("--input-shapes");
    };
    std::ranges::find_if(shared, is_shapes)->help =
        "Shapes to give a TensorFlow or Keras model's inputs; else those of random inputs";
    return concatenated(shared, own, graph_.output_arguments(),
                        verify_flags().run.tensorflow_arguments());
  }

  void run() override {
    const bool is_graph = source().names_tensorflow(input());
    if (source().names_keras(input())) {
      convert_from_keras();
    } else if (is_graph && !names_a_graph_def(output())) {
      convert_from_tensorflow();
    } else if (opset_ != kNotGiven || !inputs_as_nchw_.empty()) {
      throw Error(ErrorCode::InvalidArgument,
                  "--opset and --inputs-as-nchw are for converting TensorFlow or Keras to ONNX");
    } else if (is_graph) {
      require_plain_layout();
      write_graph(load(), output(), graph_, verify_flags(), console(),
                  {.document = {{"input", input()}}});
    } else {
      VerifiedCommand::run();
    }
  }

 private:
  bool reads_tensorflow() const override { return true; }

  void change(Model& model, Report& /*report*/) override { refuse_graph_flags(model); }

  void refuse_graph_flags(Model& model) const {
    graph_.cut(model);
    if (!graph_.outputs.empty() || !graph_.excluded.empty()) {
      throw Error(ErrorCode::InvalidArgument,
                  "--outputs is for TensorFlow graphs; `graftwork extract` cuts an ONNX model");
    }
  }

  ConvertOptions take_options() {
    RunFlags& flags = verify_flags().run;
    ConvertOptions options = {.input_shapes = parse_named_shapes(flags.take_shapes()),
                              .inputs_as_nchw = inputs_as_nchw_,
                              .runtime = flags.runtime(console()),
                              .execution = console().execution()};
    options.opset = opset_ == kNotGiven ? options.opset : static_cast<int64_t>(opset_);
    return options;
  }

  void finish(const Conversion& conversion, Check check, Report& report) {
    const size_t nodes = conversion.model.graph->node_count();
    report.document["nodes"] = nodes;
    report.text.line(fmt::format("Converted to {} of opset {}", count_of(nodes, "ONNX node"),
                                 conversion.model.opsets.front().version));
    report_interface(conversion.model, console().row_limit(), report);
    report.warnings = conversion.warnings;
    check_loading(conversion.model, report);
    save(conversion.model, std::move(check), report);
  }

  void convert_from_tensorflow() {
    require_onnx_output();
    Report report = {.document = {{"input", input()}}};
    Model graph = load();
    graph_.cut(graph);
    graph_.freeze_if_asked(graph, report);
    const Conversion conversion = convert_tensorflow(graph, take_options());
    const auto verifier = [&](const Model& written, const VerifyOptions& options) {
      return verify_conversion(graph, written, conversion.inputs_as_nchw, options);
    };
    Check check = verify_flags().make_check(verifier, console(), report);
    if (graph_.saves()) {
      check =
          followed_by(std::move(check), [&] { graph_.save_if_asked(graph, console(), report); });
    }
    finish(conversion, std::move(check), report);
  }

  void convert_from_keras() {
    if (names_a_graph_def(output())) {
      throw Error(ErrorCode::InvalidArgument,
                  "a Keras file holds no TensorFlow graph; convert it to .onnx", output());
    }
    require_onnx_output();
    require_plain_source();
    Report report = {.document = {{"input", input()}}};
    Conversion conversion = convert_keras(input(), take_options());
    refuse_graph_flags(conversion.model);
    const auto verifier = [&](const Model& written, const VerifyOptions& options) {
      return verify_conversion(input(), python_, written, conversion.inputs_as_nchw, options);
    };
    finish(conversion, verify_flags().make_check(verifier, console(), report), report);
  }

  uint64_t opset_ = kNotGiven;
  Words inputs_as_nchw_;
  std::string python_ = "python3";
  GraphFlags graph_;
};

class OperatorsCommand final : public Command {
 public:
  explicit OperatorsCommand(Console& console) : console_(&console) {}

  Description describe() const override {
    return {"operators", "List the TensorFlow operators and Keras layers that convert takes",
            "graftwork operators --json"};
  }

  std::vector<Argument> arguments() override { return {}; }

  void run() override {
    Report report;
    report.text.line("# Supported operators");
    report.text.line();
    report.text.line(
        "`graftwork operators` prints this page. [Converting](convert.md) gives the limits.");
    add_table("TensorFlow", supported_operators(), report);
    add_table("Keras", supported_layers(), report);
    console_->report(std::move(report.document), report.text, {});
  }

 private:
  static void add_table(const std::string& title, const std::vector<SupportedFamily>& families,
                        Report& report) {
    for (const std::string& line :
         {std::string(), "## " + title, std::string(), std::string("| Family | Members |"),
          std::string("|---|---|")}) {
      report.text.line(line);
    }
    for (const auto& [name, members] : families) {
      report.document[lower_case(title)][name] = members;
      report.text.line(fmt::format("| {} | {} |", name, fmt::join(members, ", ")));
    }
  }

  Console* console_;
};

}  // namespace

std::unique_ptr<Command> make_operators_command(Console& console) {
  return std::make_unique<OperatorsCommand>(console);
}

std::unique_ptr<Command> make_freeze_command(Console& console) {
  return std::make_unique<FreezeCommand>(console);
}

std::unique_ptr<Command> make_convert_command(Console& console) {
  return std::make_unique<ConvertCommand>(console);
}

}  // namespace graftwork::cli
