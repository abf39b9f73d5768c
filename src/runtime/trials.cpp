#include "runtime/trials.h"

#include <algorithm>
#include <array>

#include "graftwork/tensor/measure.h"
#include "runtime/random_nodes.h"

namespace graftwork {
namespace {

struct Trial {
  FreeSizes sizes;
  bool wide = false;
  bool flags = false;
};

// A short batch, one step of decoding and one long sequence. The rest are for a model that runs at
// fewer than two of those.
constexpr size_t kUsualTrials = 3;
constexpr size_t kFewestSizes = 2;
constexpr std::array<Trial, 6> kTrials = {{
    {{.batch = 2, .past = 3, .spatial = 64, .other = 7}},
    {{.batch = 2, .past = 3, .spatial = 96, .other = 1}, /*wide=*/true, /*flags=*/true},
    {{.batch = 1, .past = 5, .spatial = 64, .other = 48}, /*wide=*/true},
    {{.batch = 1, .past = 3, .spatial = 224, .other = 7}, /*wide=*/false, /*flags=*/true},
    {{.batch = 1, .past = 0, .spatial = 256, .other = 512}},
    {{.batch = 1, .past = 1, .spatial = 1, .other = 1}},
}};

bool are_same(const Sample& left, const Sample& right) {
  return std::ranges::equal(left, right, [](const NamedTensor& one, const NamedTensor& other) {
    return one.tensor.shape() == other.tensor.shape() &&
           compare_tensors(one.tensor, other.tensor).differing == 0;
  });
}

bool has_nan(const TrialRun& run) {
  return std::ranges::any_of(run.outputs, [](const NamedTensor& output) {
    return summarize_tensor(output.tensor).nans != 0;
  });
}

/// Sizes at which any values ran count as having run.
void note_sizes(const Sample& inputs, const std::string& failure, std::vector<TriedSizes>& sizes) {
  TriedSizes tried = {.failure = failure};
  for (const auto& [name, tensor] : inputs) {
    tried.shapes.emplace_back(name, tensor.shape());
  }
  const auto earlier = std::ranges::find(sizes, tried.shapes, &TriedSizes::shapes);
  if (earlier == sizes.end()) {
    sizes.push_back(std::move(tried));
  } else if (failure.empty()) {
    earlier->failure.clear();
  }
}

class TrialRunner {
 public:
  TrialRunner(const Model& model, InputOptions options, Evaluator evaluate)
      : model_(&model), options_(std::move(options)), evaluate_(std::move(evaluate)) {}

  /// Falls back on values that more models take. Returns whether it has added a run.
  bool run(const Trial& trial) {
    options_.free_sizes = trial.sizes;
    for (const auto& [wide, flags] :
         {std::pair(trial.wide, trial.flags), {false, trial.flags}, {false, !trial.flags}}) {
      options_.wide = wide;
      options_.flags = flags;
      Inputs inputs = make_inputs(*model_, options_);
      const auto earlier = std::ranges::find_if(attempts_, [&](const Attempt& each) {
        return std::ranges::equal(each.samples, inputs.samples, are_same);
      });
      if (earlier != attempts_.end()) {
        if (earlier->is_kept) {
          return false;
        }
        continue;
      }
      attempts_.push_back({inputs.samples, attempt(inputs.samples, wide)});
      result.warnings = std::move(inputs.warnings);
      if (attempts_.back().is_kept) {
        return true;
      }
    }
    return false;
  }

  bool has_dropped_a_run() const { return !std::ranges::all_of(attempts_, &Attempt::is_kept); }

  Trials result;

 private:
  struct Attempt {
    std::vector<Sample> samples;
    bool is_kept = false;
  };

  bool attempt(const std::vector<Sample>& samples, bool is_wide) {
    std::vector<TrialRun> runs;
    try {
      for (const Sample& sample : samples) {
        runs.push_back({sample, evaluate_(sample)});
      }
    } catch (const Error& error) {
      result.add_failure(samples.front(), error.cause());
      return false;
    }
    // Wide values may lie outside the model's domain, as for a logarithm.
    if (is_wide && std::ranges::any_of(runs, has_nan) && has_other_usual_values(samples)) {
      return false;
    }
    for (TrialRun& run : runs) {
      result.add(std::move(run));
    }
    return true;
  }

  bool has_other_usual_values(const std::vector<Sample>& samples) const {
    InputOptions usual = options_;
    usual.wide = false;
    return !std::ranges::equal(make_inputs(*model_, usual).samples, samples, are_same);
  }

  const Model* model_;
  InputOptions options_;
  Evaluator evaluate_;
  std::vector<Attempt> attempts_;
};

/// Also says whether it dropped a run.
std::pair<Trials, bool> try_in_turn(TrialRunner runner) {
  const auto sizes_that_ran = [&] {
    return static_cast<size_t>(std::ranges::count(runner.result.sizes, "", &TriedSizes::failure));
  };
  for (size_t index = 0; index < kTrials.size(); ++index) {
    if (index >= kUsualTrials && sizes_that_ran() >= kFewestSizes) {
      break;
    }
    const bool is_last_hope = index + 1 == kTrials.size() && runner.result.runs.empty();
    if (runner.run(kTrials[index]) && is_last_hope) {
      runner.result.warnings.emplace_back(
          "the model ran only with its free sizes at 1, which hides many faults; give "
          "the option `input_shapes`");
    }
  }
  return {std::move(runner.result), runner.has_dropped_a_run()};
}

}  // namespace

void Trials::add(TrialRun run) {
  note_sizes(run.inputs, {}, sizes);
  runs.push_back(std::move(run));
}

void Trials::add_failure(const Sample& inputs, const std::string& cause) {
  note_sizes(inputs, cause, sizes);
}

Evaluator evaluator_of(Runner runner) {
  return [shared = std::make_shared<Runner>(std::move(runner))](const Sample& inputs) {
    return shared->run(inputs).outputs;
  };
}

Trials run_trials(const Model& model, InputOptions options,
                  const std::function<Evaluator()>& open) {
  auto [trials, has_dropped_a_run] = try_in_turn({model, std::move(options), open()});
  if (trials.runs.empty()) {
    throw Error(ErrorCode::CheckFailed,
                "does not run on these inputs; give the option `input_shapes` or the option "
                "`load_inputs`. " +
                    trials.sizes.back().failure,
                model.origin.path());
  }
  if (has_dropped_a_run && draws_random_numbers(model)) {
    const Evaluator evaluate = open();
    for (TrialRun& run : trials.runs) {
      run.outputs = evaluate(run.inputs);
    }
  }
  return std::move(trials);
}

}  // namespace graftwork
