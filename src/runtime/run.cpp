#include "graftwork/runtime/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/file.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/graph/guards.h"
#include "internal/tensor/spill.h"

namespace graftwork {
namespace {

class Summaries {
 public:
  void add(const Sample& sample) {
    for (const auto& [name, tensor] : sample) {
      const Statistics values = summarize_tensor(tensor);
      const auto [position, is_new] = positions_.emplace(name, list_.size());
      if (is_new) {
        list_.push_back({name, tensor.dtype(), tensor.shape(), values});
        continue;
      }
      Statistics& total = list_[position->second].values;
      total.finite += values.finite;
      total.nans += values.nans;
      total.infinities += values.infinities;
      total.min = std::min(total.min, values.min);
      total.max = std::max(total.max, values.max);
    }
  }

  const std::vector<TensorStatistics>& list() const { return list_; }

 private:
  std::vector<TensorStatistics> list_;
  std::map<std::string, size_t> positions_;
};

void check_paths(const Model& model, const RunOptions& options) {
  for (const std::filesystem::path& path : {options.inputs_path, options.outputs_path}) {
    if (path.empty()) {
      continue;
    }
    require_sample_format(path);
    require_not_an_input(path, model.origin);
  }
  if (!options.inputs_path.empty() && !options.outputs_path.empty() &&
      directory_entry_of(options.inputs_path) == directory_entry_of(options.outputs_path)) {
    throw Error(ErrorCode::InvalidArgument, "cannot hold both the inputs and the outputs",
                options.inputs_path);
  }
}

std::vector<Sample> outputs_of(const Runner& runner, const std::vector<Sample>& samples) {
  std::vector<Sample> outputs;
  for (const Sample& sample : samples) {
    outputs.push_back(runner.run(sample).outputs);
  }
  return outputs;
}

}  // namespace

double RunReport::median_seconds() const {
  std::vector<double> sorted = seconds;
  std::ranges::sort(sorted);
  return (sorted.at((sorted.size() - 1) / 2) + sorted.at(sorted.size() / 2)) / 2;
}

RunReport run_model(const Model& model, const RunOptions& options) {
  check_paths(model, options);
  InputOptions wanted = options.inputs;
  if (wanted.iterations == 0 && wanted.supplied.empty()) {
    wanted.iterations = options.expected.size();
  }
  const Inputs inputs = make_inputs(options.source != nullptr ? *options.source : model, wanted);
  if (!options.expected.empty() && options.expected.size() != inputs.samples.size()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("the saved outputs are of {}, and the inputs of {}",
                            count_of(options.expected.size(), "run"), inputs.samples.size()));
  }
  if (!options.inputs_path.empty()) {
    save_inputs(inputs.samples, options.inputs_path);  // First, to reproduce a run that fails.
  }
  RunnerOptions running = options.runner;
  running.isolated = true;
  const std::vector<Sample> expected = options.source != nullptr && options.compares_with_source
                                           ? outputs_of({*options.source, running}, inputs.samples)
                                           : options.expected;
  const Runner runner(model, running);
  for (uint64_t run = 0; run < options.warm_up; ++run) {
    runner.run(inputs.samples.front());
  }

  RunReport report = {.runtime = runner.runtime(), .warnings = inputs.warnings};
  std::ranges::copy(runner.warnings(), std::back_inserter(report.warnings));
  Comparison comparison(options.tolerances);
  Summaries given;
  Summaries got;
  TensorStore store;
  std::vector<Sample> kept;
  for (const Sample& sample : inputs.samples) {
    RunResult result = runner.run(sample);
    given.add(sample);
    got.add(result.outputs);
    if (!expected.empty()) {
      comparison.add(expected[report.seconds.size()], result.outputs);
    }
    report.seconds.push_back(result.seconds);
    if (!options.outputs_path.empty()) {
      for (NamedTensor& output : kept.emplace_back(result.outputs)) {
        output.tensor = store.keep(output.tensor);
      }
    }
    report.last_outputs = std::move(result.outputs);
  }
  if (!options.outputs_path.empty()) {
    save_outputs(kept, report.seconds, options.outputs_path);
  }
  report.inputs = given.list();
  report.outputs = got.list();
  if (!expected.empty()) {
    std::ranges::copy(comparison.warnings(), std::back_inserter(report.warnings));
    report.comparison = std::move(comparison);
  }
  return report;
}

}  // namespace graftwork
