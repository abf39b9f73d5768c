#include <fmt/format.h>

#include "cli/running.h"
#include "graftwork/formats/tensorflow/load.h"
#include "graftwork/formats/tensorflow/save.h"

namespace graftwork::cli {
namespace {

/// Saves a TensorFlow model as a GraphDef.
void write_graph(Model model, const std::string& output, const GraphFlags& graph,
                 const VerifyFlags& verify, Console& console, Report report) {
  graph.cut(model);
  const GraphDefOptions options = {console.execution(), verify.make_check(model, console, report)};
  graph.freeze_if_asked(model, report);
  report_interface(model, console.row_limit(), report);
  const GraphDefReport saved = save_graph_def(model, output, options);
  report.document["output"] = {{"path", output}, {"bytes", saved.bytes}};
  report.text.line(fmt::format("Wrote {} ({})", output, format_bytes(saved.bytes)));
  graph.save_if_asked(model, console, report);
  console.report(std::move(report.document), report.text,
                 concatenated(std::move(report.warnings), saved.warnings));
}

class FreezeCommand final : public Command {
 public:
  explicit FreezeCommand(Console& console) : console_(&console) {}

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
    if (!names_a_graph_def(output_)) {
      throw Error(ErrorCode::InvalidArgument, "the name must end in .pb or .pbtxt", output_);
    }
    graph_.freezes = true;
    Model model = source_.load(input_);
    if (model.dialect != Dialect::TensorFlow) {
      throw Error(ErrorCode::Unsupported, "is an ONNX model; `graftwork fold` is for those",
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
    return {"convert",
            "Save a model again: ONNX inline or with external data, TensorFlow as .pb or .pbtxt",
            "graftwork convert model.onnx -o out/model.onnx --save-external-data"};
  }

  std::vector<Argument> arguments() override {
    const std::vector<Argument> own = {graph_.inputs_argument(), graph_.freeze_argument(),
                                       graph_.graph_argument(), graph_.tensorboard_argument()};
    return concatenated(VerifiedCommand::arguments(), own, graph_.output_arguments(),
                        verify_flags().run.tensorflow_arguments());
  }

  void run() override {
    if (!is_tensorflow(input()) || !names_a_graph_def(output())) {
      VerifiedCommand::run();
      return;
    }
    require_plain_layout();
    write_graph(load(), output(), graph_, verify_flags(), console(),
                {.document = {{"input", input()}}});
  }

 private:
  bool reads_tensorflow() const override { return true; }

  void change(Model& model, Report& /*report*/) override {
    if (model.dialect == Dialect::TensorFlow) {
      throw Error(ErrorCode::InvalidArgument, "the name must end in .pb or .pbtxt", output());
    }
    graph_.cut(model);
    if (!graph_.outputs.empty() || !graph_.excluded.empty()) {
      throw Error(ErrorCode::InvalidArgument,
                  "`graftwork extract` changes an ONNX model's outputs");
    }
  }

  GraphFlags graph_;
};

}  // namespace

std::unique_ptr<Command> make_freeze_command(Console& console) {
  return std::make_unique<FreezeCommand>(console);
}

std::unique_ptr<Command> make_convert_command(Console& console) {
  return std::make_unique<ConvertCommand>(console);
}

}  // namespace graftwork::cli
