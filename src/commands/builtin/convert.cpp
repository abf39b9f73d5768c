#include "commands/registry.h"
#include "commands/sequence.h"
#include "internal/formats/detect.h"

namespace graftwork::commands {
namespace {

class ConvertCommand final : public Command {
 public:
  Options options() override {
    return concatenated(sequence_.converting_options(), {sequence_.input.float16_option()},
                        engine_options());
  }

  Outcome run(const Context& context, const Options& given) override {
    auto& [input, output, runs, skips_load_check, converter, max_shard_bytes] = sequence_;
    const InputKind kind = sequence_.kind_for(given, !max_shard_bytes);
    if (kind == InputKind::Checkpoint) {
      Sequence::refuse_options_for_graphs(given);
      refuse_given(given, concatenated(engine_options(), {input.float16_option()}),
                   "does not apply to a checkpoint");
      return sequence_.run({}, kind, context).flattened();
    }
    std::vector<PlannedStep> steps = input.casting_steps(context.spelling);
    if (converter && names_an_engine(output.path)) {
      converter->decoder.prefer(Target::TensorRt);
      Context with_python = context;
      with_python.python = converter->python(context);
      steps.push_back(std::move(engine_build_));
      return sequence_.run(steps, kind, with_python).flattened();
    }
    refuse_given(given, engine_options(), "needs an output that ends in .engine");
    if (kind == InputKind::Keras && names_a_graph_def(output.path)) {
      throw Error(ErrorCode::InvalidArgument,
                  "a Keras file holds no TensorFlow graph; convert it to .onnx", output.path);
    }
    if (converter && kind == InputKind::TensorFlow && names_a_graph_def(output.path)) {
      converter->require_no_conversion();
      refuse_given(given, {input.float16_option()}, "needs an output that is ONNX");
      output.require_no_layout();
      return converter->graph.write_graph(input.load(), output.path, runs, context,
                                          input.start_report());
    }
    return sequence_.run(steps, kind, context).flattened();
  }

 private:
  /// Less those for segments, and the one that the converter has too.
  Options engine_options() const {
    Options options = engine_build_.options;
    std::erase_if(options, [](const Option& each) {
      const std::string keyword = each.keyword();
      return keyword == "python" || keyword == "cache" || keyword == "operators" ||
             keyword == "minimum_segment_size";
    });
    return options;
  }

  Sequence sequence_;
  PlannedStep engine_build_{*find_command("engine build")};
};

}  // namespace

void register_convert(Registry& registry) {
  registry.add<ConvertCommand>(
      {.name = "convert",
       .summary =
           "Convert a TensorFlow, Keras or language model to ONNX or an engine, or change an opset",
       .example = "graftwork convert saved_model/ -o model.onnx --inputs-as-nchw image --verify",
       .makes_model = true});
}

}  // namespace graftwork::commands
