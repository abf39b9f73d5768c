#include "commands/registry.h"
#include "commands/sequence.h"
#include "internal/formats/detect.h"

namespace graftwork::commands {
namespace {

class ConvertCommand final : public Command {
 public:
  Options options() override { return sequence_.converting_options(); }

  Outcome run(const Context& context, const Options& /*given*/) override {
    auto& [input, output, runs, skips_load_check, converter] = sequence_;
    const InputKind kind = kind_of(input.source);
    if (kind == InputKind::Keras && names_a_graph_def(output.path)) {
      throw Error(ErrorCode::InvalidArgument,
                  "a Keras file holds no TensorFlow graph; convert it to .onnx", output.path);
    }
    if (converter && kind == InputKind::TensorFlow && names_a_graph_def(output.path)) {
      converter->require_no_conversion();
      output.require_no_layout();
      return converter->graph.write_graph(input.load(), output.path, runs, context,
                                          input.start_report());
    }
    // ONNX's reader says why a checkpoint will not do.
    return sequence_.run({}, kind == InputKind::Checkpoint ? InputKind::Onnx : kind, context)
        .flattened();
  }

 private:
  Sequence sequence_;
};

}  // namespace

void register_convert(Registry& registry) {
  registry.add<ConvertCommand>(
      {.name = "convert",
       .summary = "Convert a TensorFlow or Keras model to ONNX, or save a model again",
       .example = "graftwork convert saved_model/ -o model.onnx --inputs-as-nchw image --verify",
       .makes_model = true});
}

}  // namespace graftwork::commands
