#include "commands/sequence.h"

#include <algorithm>
#include <future>
#include <set>

#include "commands/entries.h"
#include "commands/verdicts.h"
#include "graftwork/graph/copy.h"
#include "graftwork/jobs/run.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/surgery/constant_inputs.h"
#include "internal/formats/detect.h"
#include "internal/formats/onnx/reload.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::commands {
namespace {

using Steps = std::span<const PlannedStep>;

StepContext prepare_steps(const Sequence& sequence, Steps steps, InputKind kind,
                          const Context& context, const VerifyOptions& running) {
  StepContext shared = {context,
                        running.runtime,
                        running.inputs,
                        kind == InputKind::Checkpoint,
                        sequence.runs.verifies,
                        sequence.output.path};
  if (!sequence.input.source.model && !steps.empty() && steps.front().number == 0) {
    shared.model_folder = std::filesystem::path(sequence.input.source.path).parent_path();
  }
  for (const PlannedStep& each : steps) {
    each.attempt(context.spelling, [&] { each.step->prepare(shared); });
  }
  for (size_t index = 1; index < steps.size(); ++index) {
    steps[index - 1].step->look_ahead(*steps[index].step);
  }
  return shared;
}

SequenceResult run_on_checkpoint(const Sequence& sequence, Steps steps, const Context& context) {
  const auto& [input, output, runs, skips_load_check, converter, max_shard_bytes] = sequence;
  input.require_no_options();
  output.require_no_layout();
  if (output.path.empty()) {
    throw misuse("needs an output");
  }
  const StepContext shared = prepare_steps(sequence, steps, InputKind::Checkpoint, context,
                                           {.runtime = runs.runtime(context)});
  SequenceResult result = {.loading = input.start_report()};
  CheckpointJob job = open_job(input.source.path);
  for (const PlannedStep& each : steps) {
    each.attempt(context.spelling,
                 [&] { result.steps.push_back(each.step->apply_to_checkpoint(job, shared)); });
  }
  JobOptions options = {.execution = context.execution(),
                        .run_tasks = context.run_tasks,
                        .max_shard_bytes = max_shard_bytes};
  if (runs.verifies) {
    options.check = [&](const std::filesystem::path& staged) {
      verify_written(job, staged, context.execution());
      result.saving.document["verified"] = {{"method", "read"}};
      result.saving.text.line("Verified that each tensor reads back the same");
    };
  }
  const CheckpointOutput saved = run_job(job, output.path, options);
  for (size_t index = 0; index < steps.size(); ++index) {
    steps[index].step->report_on_written(saved, shared, result.steps[index]);
  }
  if (max_shard_bytes) {
    result.saving.document["shards"] = saved.shards;
    result.saving.text.line("Cut it into " + count_of(saved.shards, "shard"));
  }
  report_written("output", output.path, saved.file_bytes, result.saving);
  result.saving.document["output"]["path"] = saved.path.string();
  result.saving.warn(saved.warnings);
  return result;
}

/// One run of a sequence on a model.
class ModelRun {
 public:
  ModelRun(Sequence& sequence, Steps steps, InputKind kind, const Context& context)
      : sequence_(&sequence), steps_(steps), kind_(kind) {
    sequence.output.check_for_onnx(!steps.empty() && steps.back().traits().compiles);
    if (sequence.converter && kind != InputKind::Onnx) {
      converter_ = &*sequence.converter;
      converted_shapes_ = std::exchange(sequence.runs.input_shapes, {});
    } else if (sequence.converter) {
      sequence.converter->check_for_onnx();
      editor_ = sequence.converter->edits_onnx() ? &*sequence.converter : nullptr;
    }
    const auto uses_inputs = [](const PlannedStep& each) { return each.step->uses_inputs(); };
    running_ = sequence.runs.for_verifying(context, std::ranges::any_of(steps, uses_inputs));
    context_ = prepare_steps(sequence, steps, kind, context, running_);
  }

  SequenceResult run() && {
    if (!context_.verifies && !sequence_->output.path.empty()) {
      context_.guesses = &guesses_;
      try {
        return attempt();
      } catch (const Error& error) {
        if (error.code() == ErrorCode::Io || are_guesses_right()) {
          throw;
        }
      }
      guesses_.clear();
      context_.guesses = nullptr;
    }
    return attempt();
  }

 private:
  bool are_guesses_right() const {
    return std::ranges::all_of(guesses_, [](const auto& is_right) { return is_right(); });
  }

  SequenceResult attempt() {
    result_ = {sequence_->input.start_report(), std::vector<Report>(steps_.size())};
    Model model = load();
    for (const Value* const input : model.graph->inputs()) {
      first_inputs_.insert(input->name());
    }
    if (context_.verifies) {
      load_runtime(running_.runtime);  // If it is missing, say so before the long work.
    }
    if (editor_ != nullptr) {
      edit(model);
    } else if (context_.verifies && steps_.empty() && converter_ == nullptr) {
      pending_ = [this, before = snapshot(model)](const Model& written) {
        report_verified(verify_results(*before, written, running_), context_.verbose,
                        result_.saving);
      };
    }
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (index != 0 || converter_ != nullptr || editor_ != nullptr) {
        model = as_if_reloaded(model);  // So that the bytes are those of the commands in turn.
      }
      apply(steps_[index], model, result_.steps[index]);
    }
    if (!pending_ && needs_load_check()) {
      check_loading_of(model);
    }
    result_.model =
        sequence_->output.save(std::move(model), last_check(), context_, result_.saving);
    for (size_t index = 0; index < steps_.size(); ++index) {
      steps_[index].step->report_on_saved(context_, result_.steps[index]);
    }
    return std::move(result_);
  }

  static std::shared_ptr<const Model> snapshot(const Model& model) {
    return std::make_shared<const Model>(copy_model(model));
  }

  Model load() {
    const ModelInput& input = sequence_->input;
    if (kind_ == InputKind::Decoder) {
      return converter_->convert_decoder(input, sequence_->output.path, context_, result_.loading);
    }
    if (converter_ != nullptr) {
      if (context_.verifies) {
        pending_ = [this](const Model& converted) {
          report_verified(converter_->verify(converted, running_), context_.verbose,
                          result_.loading);
        };
      }
      return converter_->convert(input, converted_shapes_, running_.runtime, context_,
                                 result_.loading);
    }
    if (kind_ != InputKind::Onnx) {
      return input.load_as_onnx(result_.loading);
    }
    // The table is built on this thread, whose heap grows in larger steps than a new thread's.
    std::future<Model> loading = std::async([&] { return input.load(); });
    load_standard_operators();
    return loading.get();
  }

  void edit(Model& model) {
    const std::shared_ptr<const Model> before = context_.verifies ? snapshot(model) : nullptr;
    const TensorMap fed = editor_->edit(model, running_.runtime, context_, result_.loading);
    if (context_.verifies) {
      pending_ = [this, before, fed](const Model& after) {
        report_verified(verify_constant_inputs(*before, after, fed, running_), context_.verbose,
                        result_.loading);
      };
    }
  }

  /// Without what is given for inputs that an earlier step has cut away.
  VerifyOptions options_for(const Model& model) const {
    const auto is_gone = [&](const std::string& name) {
      const Value* const value = model.graph->find_value(name);
      return first_inputs_.contains(name) && (value == nullptr || !value->is_input());
    };
    VerifyOptions options = running_;
    std::erase_if(options.inputs.shapes, [&](const auto& entry) { return is_gone(entry.first); });
    std::erase_if(options.inputs.ranges, [&](const auto& entry) { return is_gone(entry.first); });
    for (Sample& sample : options.inputs.supplied) {
      std::erase_if(sample, [&](const NamedTensor& each) { return is_gone(each.name); });
    }
    return options;
  }

  void apply(const PlannedStep& planned, Model& model, Report& report) {
    if (const Check check = std::exchange(pending_, {})) {
      check(model);
    }
    if (context_.verifies && planned.traits().keeps_results) {
      pending_ = [this, &planned, &report, before = snapshot(model)](const Model& after) {
        planned.attempt(context_.spelling, [&] {
          report_verified(planned.step->verify(*before, after, options_for(*before)),
                          context_.verbose, report);
        });
      };
    }
    planned.attempt(context_.spelling, [&] { report = planned.step->apply(model, context_); });
  }

  bool needs_load_check() const {
    const auto asks = [](const PlannedStep& each) {
      return each.traits().needs_load_check && !each.step->skips_load_check();
    };
    const bool is_compiled = !steps_.empty() && steps_.back().traits().compiles;
    return !sequence_->skips_load_check && !is_compiled &&
           (converter_ != nullptr || editor_ != nullptr || std::ranges::any_of(steps_, asks));
  }

  void check_loading_of(const Model& model) {
    LoadCheckOptions options = {.runtime = running_.runtime};
    if (kind_ == InputKind::Onnx) {
      options.original = [this] { return sequence_->input.load(); };
    }
    report_load_check(check_loading(model, options), result_.saving);
  }

  /// Empty if there is nothing to do, which spares reading the written model back.
  Check last_check() {
    const auto writes = [](const PlannedStep& each) { return each.step->has_other_outputs(); };
    if (!pending_ && guesses_.empty() && std::ranges::none_of(steps_, writes) &&
        (converter_ == nullptr || !converter_->has_other_outputs())) {
      return {};
    }
    return [this](const Model& written) {
      if (!are_guesses_right()) {
        throw Error(ErrorCode::CheckFailed, "has weights that a step did not expect");
      }
      if (pending_) {
        pending_(written);
      }
      if (converter_ != nullptr) {
        converter_->save_other_outputs(context_, result_.loading);
      }
      for (size_t index = 0; index < steps_.size(); ++index) {
        const PlannedStep& each = steps_[index];
        if (each.step->has_other_outputs()) {
          each.attempt(context_.spelling,
                       [&] { each.step->save_other_outputs(context_, result_.steps[index]); });
        }
      }
    };
  }

  Sequence* sequence_;
  Steps steps_;
  InputKind kind_;
  Converter* converter_ = nullptr;     ///< If the input is converted with it.
  const Converter* editor_ = nullptr;  ///< If the input is ONNX, and its options change that.
  Shapes converted_shapes_;
  std::set<std::string> first_inputs_;
  VerifyOptions running_;
  StepContext context_;
  SequenceResult result_;
  std::vector<std::function<bool()>> guesses_;

  /// Verifies the latest change. It waits, so that the last one is judged by the written files.
  Check pending_;
};

}  // namespace

Outcome SequenceResult::flattened() && {
  for (const Report& step : steps) {
    loading.append(step);
  }
  loading.append(saving);
  return {.report = std::move(loading), .model = std::move(model)};
}

Option Sequence::load_check_option() {
  return option::flag("--no-load-check",
                      "Write the result even if ONNX Runtime cannot load its graph",
                      &skips_load_check);
}

void Sequence::refuse_options_for_graphs(const Options& given, bool runs_a_graph) {
  Sequence unused;
  Options refused = concatenated(unused.runs.runtime_options(), unused.runs.input_options(),
                                 unused.runs.tensorflow_options(), Converter().options(),
                                 Options{unused.load_check_option()});
  if (runs_a_graph) {
    std::erase_if(refused, [](const Option& each) {
      return each.keyword() == "python" || each.keyword() == "onnxruntime_lib";
    });
  }
  refuse_given(given, refused, "does not apply to a checkpoint");
}

InputKind Sequence::kind_for(const Options& given, bool wants_a_model) {
  const InputKind kind = kind_of(input.source);
  if (kind != InputKind::Checkpoint || !wants_a_model) {
    refuse_given(given, DecoderSettings().options(),
                 "is for making ONNX of a language model's folder");
    return kind;
  }
  refuse_given(given, concatenated(runs.input_options(), Options{runs.verify_option()}),
               "does not apply to a language model; `graftwork compare` judges one on a text");
  if (!output.path.empty() && lower_case_extension(output.path) != ".onnx" &&
      !names_an_engine(output.path)) {
    throw Error(ErrorCode::InvalidArgument,
                "is no name for a model; give one such as DIR/model.onnx", output.path);
  }
  return InputKind::Decoder;
}

Options Sequence::converting_options() {
  Options inputs = runs.input_options();
  inputs.front().help =
      "Shapes to give a TensorFlow or Keras model's inputs; else those of random inputs";
  return concatenated(
      input.options(), output.options(), Options{runs.verify_option()}, runs.runtime_options(),
      inputs,
      Options{load_check_option(),
              option::size("--max-shard-size",
                           "Cut a checkpoint's folder into new shards, such as of 5GB",
                           &max_shard_bytes)},
      converter.emplace().options(), runs.tensorflow_options());
}

SequenceResult Sequence::run(Steps steps, InputKind kind, const Context& context) {
  if (max_shard_bytes && kind != InputKind::Checkpoint) {
    throw misuse("the option `max_shard_size` is for a folder of safetensors");
  }
  return kind == InputKind::Checkpoint ? run_on_checkpoint(*this, steps, context)
                                       : ModelRun(*this, steps, kind, context).run();
}

}  // namespace graftwork::commands
