#include "internal/calibration/observe.h"

#include <fmt/format.h>

#include <algorithm>

#include "calibration/stages.h"
#include "calibration/tally.h"
#include "internal/base/parallel.h"
#include "internal/base/text.h"
#include "internal/calibration/step_progress.h"

namespace graftwork::calibration {
namespace {

/// Where the padding of a value lies, as the first padded batch shows it.
enum class PaddingLayout : uint8_t { Nowhere, AsInTheMask, Inseparable, Other };

std::vector<bool> zeros_of(const Tensor& mask) {
  std::vector<bool> is_zero;
  for (const float flag : floats_of(mask)) {
    is_zero.push_back(flag == 0);
  }
  return is_zero;
}

bool is_padded(const Batch& batch) {
  return std::ranges::any_of(batch.inputs,
                             [](const auto& input) { return input.second.real_share < 1; });
}

/// A padded batch runs twice to find its padding. Most models keep that where the mask has it, so
/// with `trusts_mask` only the first does.
class Observer {
 public:
  Observer(const Model& model, std::span<const Batch> batches, const std::vector<Watch>& watches,
           const CalibrationOptions& options, bool trusts_mask)
      : model_(&model),
        batches_(batches.begin(), batches.end()),
        watches_(&watches),
        options_(&options),
        layouts_(watches.size()),
        results_(watches.size()),
        goes_by_mask_(batches.size()) {
    bool has_probe = false;
    for (size_t index = 0; trusts_mask && index < batches_.size(); ++index) {
      if (is_padded(batches_[index]) && std::exchange(has_probe, true)) {
        goes_by_mask_[index] = true;
        for (auto& [name, input] : batches_[index].inputs) {
          input = {input.values};
        }
      }
    }
  }

  /// Nothing if the mask was trusted, and turns out not to show the padding.
  std::optional<std::vector<Observation>> run() {
    std::unordered_map<const Value*, std::vector<size_t>> by_value;
    std::vector<Value*> values;
    for (size_t index = 0; index < watches_->size(); ++index) {
      Value* const value = (*watches_)[index].value;
      if (by_value[value].empty()) {
        values.push_back(value);
      }
      by_value[value].push_back(index);
    }
    const std::vector<Stage> stages =
        plan_long_stages(*model_, *infer_at(batches_.front(), *model_), values);
    RunnerOptions running = {.runtime = options_->runtime, .seeds_random_nodes = true};
    running.runtime.before_run = {};
    // Its idle threads would take the cores from the tallies.
    running.runtime.session_entries.emplace("session.intra_op.allow_spinning", "0");
    StepProgress steps(options_->execution, "measuring ranges",
                       static_cast<double>(values.size() * batches_.size()));
    Activations activations(*model_, batches_, Activations::Perturbed::Run);
    for (const Stage& stage : stages) {
      std::vector<Job> jobs;
      for (size_t place = 0; place < stage.watched.size(); ++place) {
        for (const size_t index : by_value.at(stage.watched[place])) {
          jobs.push_back({index, place, Tally((*watches_)[index])});
        }
      }
      activations.advance(stage, running, [&](size_t batch, std::span<const Activation> seen) {
        parallel_for(jobs.size(), options_->execution,
                     [&](uint64_t job) { add(jobs[job], batch, seen[jobs[job].place]); });
        steps.advance(static_cast<double>(seen.size()));
      });
      if (std::ranges::count(goes_by_mask_, true) != 0 &&
          std::ranges::count(layouts_, PaddingLayout::Other) != 0) {
        return std::nullopt;
      }
      for (Job& job : jobs) {
        results_[job.watch] = std::move(job.tally).finish();
      }
    }
    return std::move(results_);
  }

  void warn(std::vector<std::string>& warnings) const {
    const auto first = std::ranges::find(layouts_, PaddingLayout::Inseparable);
    if (first != layouts_.end()) {
      warnings.push_back(fmt::format(
          "the padding counts for {}, such as '{}', because it changes their real positions too",
          count_of(std::ranges::count(layouts_, *first), "value"),
          (*watches_)[first - layouts_.begin()].value->name()));
    }
  }

 private:
  struct Job {
    size_t watch;
    size_t place;
    Tally tally;
  };

  void add(Job& job, size_t batch, const Activation& seen) {
    PaddingLayout& layout = layouts_[job.watch];
    std::vector<bool> is_padding;
    if (seen.perturbed) {
      is_padding = locate(seen, (*watches_)[job.watch].channels, batches_[batch], layout);
    } else if (goes_by_mask_[batch] && layout == PaddingLayout::AsInTheMask) {
      is_padding = zeros_of(batches_[batch].masks.front());
      if (is_padding.size() * seen.values.shape().back() != seen.values.element_count()) {
        layout = PaddingLayout::Other;
        return;
      }
    }
    job.tally.add(seen.values, is_padding, store_);
  }

  static std::vector<bool> locate(const Activation& seen, Channels channels, const Batch& batch,
                                  PaddingLayout& layout) {
    const Shape& shape = seen.values.shape();
    const bool has_vectors = channels == Channels::LastAxis;
    const std::optional<size_t> axis = channels == Channels::None
                                           ? std::nullopt
                                           : std::optional(has_vectors ? shape.size() - 1 : 1);
    const std::optional<std::vector<bool>> found = find_padding(seen, floats_of(seen.values), axis);
    std::vector<bool> flags;
    for (size_t index = 0; found && index < found->size();
         index += has_vectors ? shape.back() : 1) {
      flags.push_back((*found)[index]);
    }
    if (!found) {
      layout = PaddingLayout::Inseparable;
    } else if (layout == PaddingLayout::Nowhere && std::ranges::count(flags, true) != 0) {
      const bool fits = has_vectors && batch.masks.size() == 1 && flags == zeros_of(batch.masks[0]);
      layout = fits ? PaddingLayout::AsInTheMask : PaddingLayout::Other;
    }
    return flags;
  }

  const Model* model_;
  std::vector<Batch> batches_;
  const std::vector<Watch>* watches_;
  const CalibrationOptions* options_;
  std::vector<PaddingLayout> layouts_;
  std::vector<Observation> results_;
  std::vector<bool> goes_by_mask_;
  TensorStore store_;
};

}  // namespace

std::vector<Observation> observe(const Model& model, std::span<const Batch> batches,
                                 const std::vector<Watch>& watches,
                                 const CalibrationOptions& options,
                                 std::vector<std::string>& warnings) {
  const auto has_few_masks = [](const Batch& batch) { return batch.masks.size() <= 1; };
  for (bool trusts_mask = std::ranges::all_of(batches, has_few_masks);; trusts_mask = false) {
    Observer observer(model, batches, watches, options, trusts_mask);
    if (std::optional<std::vector<Observation>> results = observer.run()) {
      observer.warn(warnings);
      return std::move(*results);
    }
  }
}

}  // namespace graftwork::calibration
