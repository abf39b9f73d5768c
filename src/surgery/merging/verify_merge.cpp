#include <algorithm>

#include "graftwork/runtime/runner.h"
#include "graftwork/surgery/merge.h"
#include "surgery/naming.h"

namespace graftwork {
namespace {

/// Its outputs, and any inner tensors that are connected.
std::vector<std::string> results_needed_of(const Model& first, const MergeReport& report) {
  std::vector<std::string> names;
  std::ranges::transform(first.graph->outputs(), std::back_inserter(names), &Value::name);
  std::ranges::transform(report.connections, std::back_inserter(names), &Connection::output);
  return names;
}

Sample inputs_for_second(const Sample& inputs, const Sample& results, const Model& second,
                         const MergeReport& report) {
  Sample taken;
  for (const Value* const input : second.graph->inputs()) {
    const auto connection =
        std::ranges::find(report.connections, input->name(), &Connection::input);
    const Tensor* const tensor =
        connection != report.connections.end()
            ? find_tensor(results, connection->output)
            : find_tensor(inputs, surgery::new_name_of(input->name(), report.renamed_ports));
    if (tensor != nullptr) {
      taken.push_back({input->name(), *tensor});
    }
  }
  return taken;
}

}  // namespace

VerifyReport verify_merge(const Model& first, const Model& second, const Model& merged,
                          const MergeReport& report, const VerifyOptions& options) {
  const Runner first_runner(first, {.runtime = options.runtime,
                                    .outputs = results_needed_of(first, report),
                                    .unoptimized = true});
  const Runner second_runner(second, {.runtime = options.runtime, .unoptimized = true});
  const auto expect = [&](const Sample& inputs) {
    const Sample early = first_runner.run(inputs).outputs;
    const Sample late = surgery::with_new_names(
        second_runner.run(inputs_for_second(inputs, early, second, report)).outputs,
        report.renamed_ports);
    Sample outputs;
    for (const Value* const output : merged.graph->outputs()) {
      // The second model's output may have taken the name of a connected one.
      const Tensor* tensor = find_tensor(late, output->name());
      tensor = tensor != nullptr ? tensor : find_tensor(early, output->name());
      if (tensor != nullptr) {
        outputs.push_back({output->name(), *tensor});
      }
    }
    return outputs;
  };
  return verify_results(expect, merged, options);
}

}  // namespace graftwork
