#include "graftwork/weights/reconstruct.h"

#include <fmt/format.h>

#include <unordered_map>

#include "internal/analysis/weights.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/weightless.h"
#include "internal/tensor/two_four.h"
#include "weights/proxy.h"

namespace graftwork {
namespace {

// Unit variance leaves room for peaks of a hundred or more, which an Exp does not.
constexpr double kExponentDamping = 0.01;

/// `key` is the tensor's name, made unique.
Tensor make_proxy(const ConstantInfo& info, const std::string& key, uint64_t seed,
                  bool predicts_exponent) {
  const Tensor& absent = info.tensor();
  if (kind_of(absent.dtype()) == DTypeKind::Unknown) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("cannot make values of the unknown type {}", name_of(absent.dtype())));
  }
  Uniform values = weights::proxy_distribution(info);
  if (predicts_exponent && info.role == Role::Matrix && !is_integer(absent.dtype()) &&
      bits_of(absent.dtype()) >= 16) {
    values.radius *= kExponentDamping;
  }
  return random_tensor(absent.dtype(), absent.shape(), values, seed, key);
}

}  // namespace

ReconstructReport reconstruct(Model& model, const ReconstructOptions& options) {
  const std::vector<ConstantInfo> infos = analyze_constants(model);
  const auto exponent_weights = find_exponent_weights(model);
  ReconstructReport report;
  std::vector<std::pair<Constant*, Tensor>> results;  // Applied last, so an error changes nothing.
  std::unordered_map<std::string, uint64_t> namesakes;
  uint64_t marked_with_data = 0;

  for (const ConstantInfo& info : infos) {
    const std::string& name = info.site.name;
    const uint64_t earlier = namesakes[name]++;
    const WeightlessMark mark = weightless_mark(*info.site.constant);
    if (mark == WeightlessMark::None) {
      continue;
    }
    Tensor& tensor = results.emplace_back(info.site.constant, info.tensor()).second;
    if (!tensor.is_absent()) {
      marked_with_data += tensor.element_count() != 0 ? 1 : 0;
      continue;
    }
    try {
      tensor = make_proxy(info, earlier == 0 ? name : fmt::format("{}#{}", name, earlier),
                          options.seed, exponent_weights.contains(info.site.constant));
    } catch (const Error& error) {
      throw error.located(model.origin.path(), describe("tensor", name));
    }
    const bool can_be_sparse = info.reduction && element_format_of(tensor.dtype());
    if (mark == WeightlessMark::Sparse && can_be_sparse) {
      tensor = prune_two_four(tensor, info.reduction->stride);
    } else if (mark == WeightlessMark::Sparse) {
      report.warnings.push_back(
          fmt::format("'{}' is marked 2:4 but stays dense: it has no axis to group along", name));
    }
    if (info.role == Role::Shape) {
      report.warnings.push_back(fmt::format(
          "'{}' was a shape, which cannot be guessed; strip the original with Graftwork", name));
    }
    report.filled.push_back({label_of(info), mark == WeightlessMark::Sparse && can_be_sparse});
  }

  for (auto& [constant, tensor] : results) {
    constant->tensor = std::move(tensor);
    set_weightless_mark(*constant, WeightlessMark::None);
  }
  set_weightless_mark(model, false);
  if (marked_with_data != 0) {
    report.warnings.push_back(fmt::format("{} marked as stripped still had values, which were kept",
                                          count_of(marked_with_data, "tensor")));
  } else if (report.filled.empty()) {
    report.warnings.emplace_back("the model has no stripped weights");
  }
  return report;
}

}  // namespace graftwork
