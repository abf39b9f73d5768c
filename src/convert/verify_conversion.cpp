#include <algorithm>

#include "graftwork/convert/convert.h"
#include "graftwork/convert/keras.h"
#include "graftwork/runtime/runner.h"
#include "internal/rewrite/expr.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

using Tensors = std::vector<Tensor>;

/// A source and its conversion have their inputs and outputs in one order.
VerifyReport verify_in_order(const std::function<Tensors(const Tensors&)>& source,
                             const Model& converted, const std::vector<std::string>& inputs_as_nchw,
                             const VerifyOptions& options, const FixedInputs& fixed) {
  const auto expect = [&](const Sample& sample) {
    Tensors inputs;
    for (const auto& [name, tensor] : sample) {
      rewrite::Integers permutation = rewrite::axes_between(0, std::ssize(tensor.shape()));
      if (std::ranges::count(inputs_as_nchw, name) == 0) {
        inputs.push_back(tensor);
        continue;
      }
      std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
      inputs.push_back(transpose_tensor(tensor, permutation));
    }
    for (const auto& [place, tensor] : fixed) {
      inputs.insert(inputs.begin() + static_cast<std::ptrdiff_t>(place), tensor);
    }
    Sample outputs;
    for (const Tensor& tensor : source(inputs)) {
      outputs.push_back({converted.graph->outputs()[outputs.size()]->name(), tensor});
    }
    return outputs;
  };
  return verify_results(expect, converted, options);
}

}  // namespace

VerifyReport verify_conversion(const Model& source, const Model& converted,
                               const std::vector<std::string>& inputs_as_nchw,
                               const VerifyOptions& options, const FixedInputs& fixed) {
  const Runner runner(source, {.runtime = options.runtime});
  const auto run = [&](const Tensors& inputs) {
    Sample named;
    for (const Tensor& tensor : inputs) {
      named.push_back({source.graph->inputs()[named.size()]->name(), tensor});
    }
    const Sample results = runner.run(named).outputs;
    Tensors outputs;
    for (const Value* const output : source.graph->outputs()) {
      outputs.push_back(*find_tensor(results, output->name()));
    }
    return outputs;
  };
  try {
    return verify_in_order(run, converted, inputs_as_nchw, options, fixed);
  } catch (const Error& error) {
    throw error.located(source.origin.path());
  }
}

VerifyReport verify_conversion(const std::filesystem::path& keras_file, const std::string& python,
                               const Model& converted,
                               const std::vector<std::string>& inputs_as_nchw,
                               const VerifyOptions& options, const FixedInputs& fixed) {
  try {
    return verify_in_order(keras::open_in_keras(keras_file, python), converted, inputs_as_nchw,
                           options, fixed);
  } catch (const Error& error) {
    throw error.located(keras_file);
  }
}

}  // namespace graftwork
