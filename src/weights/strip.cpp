#include "graftwork/weights/strip.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "internal/analysis/weights.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/source_notes.h"
#include "internal/formats/onnx/weightless.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/two_four.h"

namespace graftwork {
namespace {

/// What is left in lists of floats and in sparse tensors.
uint64_t unmarkable_bytes(const Model& model) {
  uint64_t bytes = 0;
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    bytes += sparse->values.tensor.byte_size() + sparse->indices.tensor.byte_size();
  }
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      for (const Attribute& attribute : node.attributes()) {
        const auto* const floats = attribute.get<std::vector<float>>();
        bytes += floats != nullptr ? floats->size() * sizeof(float) : 0;
      }
    }
  }
  return bytes;
}

/// Only a dense tensor can carry a marker. This puts one in the place of each sparse initializer
/// and each Constant's list or sparse value, and can put those back.
class DenseStandIns {
 public:
  explicit DenseStandIns(const Model& model) {
    for (Graph* const graph : all_graphs(model)) {
      for (Value* const value : graph->values()) {
        if (const SparseConstant* const sparse = value->sparse_initializer()) {
          initializers_.emplace_back(value, std::make_shared<SparseConstant>(*sparse));
          graph->replace_initializer(*value, unread(*initializers_.back().second));
        }
      }
      for (Node& node : graph->nodes()) {
        if (node.is("Constant") && node.attributes().size() == 1) {
          replace_value(node);
        }
      }
    }
  }

  void restore_unstripped() const {
    for (const auto& [value, sparse] : initializers_) {
      if (!value->initializer()->tensor.is_absent()) {
        value->graph().replace_initializer(*value, sparse);
      }
    }
    for (const auto& [node, attribute] : attributes_) {
      if (!node->attribute_or("value", Constant()).tensor.is_absent()) {
        node->remove_attribute("value");
        node->set_attribute(attribute);
      }
    }
  }

 private:
  static Constant unread(const SparseConstant& sparse) {
    const Tensor absent(sparse.values.tensor.dtype(), sparse.shape, nullptr);
    const Error reason(ErrorCode::Unsupported, "is stored as a sparse tensor");
    return {.tensor = absent.with_source(unreadable_source(absent.byte_size(), reason))};
  }

  void replace_value(Node& node) {
    const Attribute old = node.attributes().front();
    const auto* const sparse = old.get<SparseConstantPtr>();
    const std::optional<Constant> dense = sparse != nullptr ? unread(**sparse) : constant_of(old);
    if (dense && (sparse != nullptr || old.name == "value_floats")) {
      attributes_.emplace_back(&node, old);
      node.remove_attribute(old.name);
      node.set_attribute({.name = "value", .value = *dense});
    }
  }

  std::vector<std::pair<Value*, SparseConstantPtr>> initializers_;
  std::vector<std::pair<Node*, Attribute>> attributes_;
};

/// For each weight, whether it is 2:4. One that cannot be read counts as dense.
std::vector<bool> find_two_four(const std::vector<const ConstantInfo*>& weights,
                                const Execution& execution, StripReport& report) {
  std::vector<ScanRequest> requests;
  std::vector<size_t> requested;
  uint64_t unread = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    const std::optional<Reduction> groups = weights[index]->groups();
    if (groups && weights[index]->tensor().is_readable()) {
      requests.push_back({weights[index]->tensor(), groups->stride});
      requested.push_back(index);
    } else if (groups) {
      ++unread;
    }
  }
  if (unread != 0) {
    report.warnings.push_back(
        fmt::format("{} marked dense unseen, being in sparse tensors or ignored external data",
                    count_of(unread, "weight")));
  }
  const std::vector<ScanResult> results = scan_tensors(requests, ScanDepth::PatternOnly, execution);
  std::vector<bool> is_two_four(weights.size());
  for (size_t index = 0; index < results.size(); ++index) {
    is_two_four[requested[index]] = results[index].is_two_four;
  }
  return is_two_four;
}

}  // namespace

StripReport strip(Model& model, const StripOptions& options) {
  const std::set<std::string> excluded(options.exclude.begin(), options.exclude.end());
  std::set<std::string> unmatched = excluded;
  const DenseStandIns stand_ins(model);
  const std::vector<ConstantInfo> infos = analyze_constants(model);

  StripReport report = {.remaining_bytes = unmarkable_bytes(model)};
  std::vector<const ConstantInfo*> weights;
  for (const ConstantInfo& info : infos) {
    unmatched.erase(info.site.name);
    if (info.tensor().is_absent()) {
      ++report.already_stripped;
    } else if (info.is_weight && !excluded.contains(info.site.name)) {
      weights.push_back(&info);
    } else {
      report.remaining.push_back(label_of(info));
      report.remaining_bytes += info.tensor().byte_size();
    }
  }
  std::ranges::stable_sort(report.remaining, std::greater<>(), &TensorLabel::bytes);
  for (const std::string& name : unmatched) {
    report.warnings.push_back(fmt::format("the excluded name '{}' is not in the model", name));
  }

  const std::vector<bool> is_two_four = find_two_four(weights, options.execution, report);
  report.removed_notes = remove_source_notes(model);
  for (size_t index = 0; index < weights.size(); ++index) {
    Constant& constant = *weights[index]->site.constant;
    report.stripped.push_back({label_of(*weights[index]), is_two_four[index]});
    constant.tensor = constant.tensor.with_source(nullptr);
    constant.placement = Placement::Unspecified;
    set_weightless_mark(constant,
                        is_two_four[index] ? WeightlessMark::Sparse : WeightlessMark::Dense);
  }
  stand_ins.restore_unstripped();
  // The model's mark may have gone with its doc string.
  if (!weights.empty() || (report.already_stripped != 0 && model.doc.empty())) {
    set_weightless_mark(model, true);
  }
  return report;
}

}  // namespace graftwork
