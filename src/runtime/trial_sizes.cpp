#include "runtime/trial_sizes.h"

#include <array>
#include <set>

namespace graftwork {
namespace {

constexpr std::array<FreeSizes, 5> kSizesToTry = {{
    {.batch = 2, .past = 3, .spatial = 64, .other = 7},
    {.batch = 2, .past = 3, .spatial = 96, .other = 1},
    {.batch = 1, .past = 3, .spatial = 224, .other = 7},
    {.batch = 1, .past = 0, .spatial = 256, .other = 512},
    {.batch = 1, .past = 1, .spatial = 1, .other = 1},
}};

}  // namespace

std::vector<std::string> run_at_trial_sizes(
    const Model& model, InputOptions options, size_t wanted,
    const std::function<void(const std::vector<Sample>&)>& run) {
  std::set<std::vector<Shape>> tried;
  std::vector<std::string> warnings;
  std::string failure;
  size_t successes = 0;
  for (size_t index = 0; index < kSizesToTry.size() && successes < wanted; ++index) {
    options.free_sizes = kSizesToTry[index];
    const Inputs inputs = make_inputs(model, options);
    std::vector<Shape> shapes;
    for (const NamedTensor& input : inputs.samples.front()) {
      shapes.push_back(input.tensor.shape());
    }
    if (!tried.insert(shapes).second) {
      continue;
    }
    try {
      run(inputs.samples);
      warnings = inputs.warnings;
      if (++successes == 1 && index + 1 == kSizesToTry.size()) {
        warnings.emplace_back(
            "the model ran only with its free sizes at 1, which hides many faults; give "
            "--input-shapes");
      }
    } catch (const Error& error) {
      failure = error.cause();
    }
  }
  if (successes == 0) {
    throw Error(ErrorCode::CheckFailed,
                "does not run on these inputs; give --input-shapes or --load-inputs. " + failure,
                model.origin.path());
  }
  return warnings;
}

}  // namespace graftwork
