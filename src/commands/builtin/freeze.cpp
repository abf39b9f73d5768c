#include "commands/graph_edits.h"
#include "commands/input.h"
#include "commands/registry.h"
#include "internal/formats/detect.h"

namespace graftwork::commands {
namespace {

class FreezeCommand final : public Command {
 public:
  Options options() override {
    const Options own = {
        option::model("MODEL", "A SavedModel, a checkpoint's folder or prefix, or a graph",
                      &input_.source),
        option::path("-o,--output", "Where to save the graph: .pb, or .pbtxt for text", &output_,
                     PathRole::Written)
            .required(),
        graph_.inputs_option(), option::constant_inputs(&graph_.constants),
        graph_.tensorboard_option()};
    return concatenated(own, input_.tensorflow_options(), graph_.output_options(),
                        Options{runs_.verify_option()}, runs_.runtime_options(),
                        runs_.input_options(), runs_.tensorflow_options());
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    if (!output_.empty() && !names_a_graph_def(output_)) {
      throw Error(ErrorCode::InvalidArgument, "the name must end in .pb or .pbtxt", output_);
    }
    graph_.freezes = true;
    Model model = input_.load_any_version();
    if (model.dialect != Dialect::TensorFlow) {
      throw Error(ErrorCode::Unsupported,
                  "holds no TensorFlow graph; `graftwork fold` is for ONNX models, and `convert` "
                  "for Keras files",
                  input_.source.path);
    }
    return graph_.write_graph(std::move(model), output_, runs_, context, input_.start_report());
  }

 private:
  ModelInput input_;
  std::string output_;
  GraphEdits graph_;
  RunSettings runs_;
};

}  // namespace

void register_freeze(Registry& registry) {
  registry.add<FreezeCommand>(
      {.name = "freeze",
       .summary = "Make one TensorFlow graph of a SavedModel or a checkpoint",
       .example = "graftwork freeze saved_model/ -o frozen.pb --signature serving_default",
       .makes_model = true});
}

}  // namespace graftwork::commands
