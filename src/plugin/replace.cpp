#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/edit.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/plugin/nodes.h"
#include "plugin/joint_cycles.h"
#include "plugin/replacer.h"

namespace graftwork {
namespace plugin {
namespace {

using namespace matching;

constexpr uint64_t kSmallestWeightBytes = 1024;

void check_body(const Replacement& replacement, const Model& model) {
  const Function* const body = replacement.body.get();
  const auto fault = [&](const std::string& cause) {
    return Error(ErrorCode::InvalidArgument, cause, {}, describe(replacement));
  };
  if (body == nullptr) {
    if (replacement.is_inlined) {
      throw fault("has no body to inline");
    }
    return;
  }
  if (body->body->inputs().size() != replacement.inputs.size() ||
      body->body->outputs().size() != replacement.outputs.size()) {
    throw fault("its body has other inputs or outputs");
  }
  for (const Graph* const graph : graphs_within(*body->body)) {
    for (const Node& node : graph->nodes()) {
      const std::optional<int64_t> version = find_opset_version(model.opsets, node.op.domain);
      if (version && version != find_opset_version(body->opsets, node.op.domain) &&
          Schema::find(node, body->opsets) != Schema::find(node, model.opsets)) {
        throw fault(fmt::format("{} means something else in the model's opset", describe(node)));
      }
    }
  }
}

class Replacer {
 public:
  Replacer(Model& model, const RegionIndex& regions, ReplaceReport& report)
      : model_(&model), regions_(&regions), report_(&report), plugin_nodes_(model) {}

  /// Returns why not, if earlier replacements have made it unsound.
  std::string apply(const Replacement& replacement, const std::vector<Node*>& nodes) {
    const std::string fault = find_local_fault(nodes, replacement.inputs, replacement.outputs);
    if (!fault.empty()) {
      return "after the others, " + fault;
    }
    Graph& graph = nodes.back()->graph();
    const std::string name =
        fmt::format("{}_{}", replacement.op.type, counts_[replacement.op.type]++);
    Node& node = graph.add_node(replacement.op, free_node_name(name, graph), nodes.back());
    for (Value* const input : replacement.inputs) {
      node.set_input(node.inputs().size(), input);
    }
    for (Value* const output : replacement.outputs) {
      Node& producer = *output->producer();
      producer.set_output(
          std::ranges::find(producer.outputs(), output) - producer.outputs().begin(), nullptr);
      node.set_output(node.outputs().size(), output);
    }
    for (const Attribute& attribute : replacement.attributes) {
      node.set_attribute(attribute);
    }
    for (Node* const old : std::views::reverse(nodes)) {
      erase(*old);
    }
    if (replacement.is_inlined) {
      calls_to_inline_.emplace_back(&node, replacement.body.get());
    } else {
      make_plugin(node, replacement.body.get());
    }
    ++report_->replaced;
    return {};
  }

  void finish() {
    sweep_constants();
    if (!calls_to_inline_.empty()) {
      inline_bodies();
    }
    std::ranges::move(separate_fallbacks(*model_), std::back_inserter(report_->warnings));
    sort_nodes(*model_);
  }

 private:
  void inline_bodies() {
    NameSupply names(*model_);
    for (const auto& [call, body] : calls_to_inline_) {
      for (const Opset& opset : body->opsets) {
        if (!find_opset_version(model_->opsets, opset.domain)) {
          model_->opsets.push_back(opset);
        }
      }
      inline_function(*call, *body, names);
    }
  }

  void erase(Node& node) {
    std::ranges::copy(values_read_by(node), std::back_inserter(released_));
    node.graph().erase(node);
    ++report_->removed_nodes;
  }

  /// It waits until the end, as a later replacement may take one of these as an input.
  void sweep_constants() {
    std::vector<std::string> weights;
    while (!released_.empty()) {
      Value* const value = released_.back();
      released_.pop_back();
      Node* const producer = value->producer();
      if (!value->is_defined() || !is_unused(value) || value->is_input()) {
        continue;
      }
      if (producer == nullptr) {
        if (value->initializer() != nullptr &&
            value->initializer()->tensor.byte_size() >= kSmallestWeightBytes &&
            !carried_.contains(value->initializer()->tensor.is_absent()
                                   ? nullptr
                                   : value->initializer()->tensor.source().get())) {
          weights.push_back(value->name());
        }
        value->graph().erase(*value);
      } else if (regions_->computes_from_constants(producer) &&
                 std::ranges::all_of(producer->outputs(), is_unused)) {
        erase(*producer);
      }
    }
    if (!weights.empty()) {
      report_->warnings.push_back(
          fmt::format("dropped {} that no replacement takes as an input, such as '{}'",
                      count_of(weights.size(), "weight"), weights.back()));
    }
  }

  void make_plugin(Node& node, const Function* body) {
    plugin_nodes_.adopt(node, body);
    for (const Attribute& attribute : node.attributes()) {
      const auto* const constant = attribute.get<Constant>();
      if (constant != nullptr && !constant->tensor.is_absent()) {
        carried_.insert(constant->tensor.source().get());
      }
    }
  }

  Model* model_;
  const RegionIndex* regions_;
  ReplaceReport* report_;
  std::map<std::string, size_t> counts_;
  PluginNodes plugin_nodes_;
  std::vector<Value*> released_;
  std::set<const ByteSource*> carried_;  ///< The weights that have become attributes.
  std::vector<std::pair<Node*, const Function*>> calls_to_inline_;
};

/// If all do, the graph's order stays right, so no cycle can close.
bool reads_before_it_writes(const Replacement& replacement, const RegionIndex& regions) {
  const auto position = [&](const Value* value) { return regions.position(value->producer()); };
  const size_t first = position(std::ranges::min(replacement.outputs, {}, position));
  return std::ranges::all_of(replacement.inputs, [&](const Value* input) {
    return input == nullptr || input->producer() == nullptr || position(input) < first;
  });
}

/// Nothing can infer the types after a plugin that has no body, so they are written down.
void declare_output_types(const Model& model, const std::vector<Replacement>& replacements) {
  std::optional<Inference> types;
  for (const Replacement& replacement : replacements) {
    for (Value* const output : replacement.outputs) {
      if (replacement.body || declared_type(*output).is_known()) {
        continue;
      }
      if (!types) {
        types.emplace(model).run();
      }
      if (const ValueType& type = types->fact(output).type; type.dtype != DType::Undefined) {
        output->type = declarable(type);
      }
    }
  }
}

}  // namespace

std::string describe(const Replacement& replacement) {
  const std::string output = replacement.outputs.empty() ? "" : replacement.outputs.front()->name();
  return fmt::format("the {} instance that makes '{}'", replacement.op.type, output);
}

ConflictResolution resolve_conflicts(const RegionIndex& regions,
                                     const std::vector<Replacement>& replacements) {
  std::vector<std::vector<Node*>> nodes;
  for (const Replacement& replacement : replacements) {
    Region region = regions.find(replacement.inputs, replacement.outputs);
    if (!region.fault.empty()) {
      throw Error(ErrorCode::InvalidInput, "cannot be replaced: " + region.fault, {},
                  describe(replacement));
    }
    nodes.push_back(std::move(region.nodes));
  }
  std::vector<size_t> order(replacements.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](size_t index) { return nodes[index].size(); });
  std::vector<std::string> reasons(replacements.size());
  absl::flat_hash_map<const Node*, size_t> winners;
  for (const size_t index : order) {
    const auto taken = std::ranges::find_if(
        nodes[index], [&](const Node* node) { return winners.contains(node); });
    if (taken != nodes[index].end()) {
      reasons[index] = "it overlaps " + describe(replacements[winners.at(*taken)]);
      continue;
    }
    for (const Node* const node : nodes[index]) {
      winners.emplace(node, index);
    }
  }
  const auto keeps_order = [&](const Replacement& each) {
    return reads_before_it_writes(each, regions);
  };
  if (std::ranges::all_of(replacements, keeps_order)) {
    return {std::move(nodes), std::move(reasons)};
  }
  std::vector<Contraction> contractions(replacements.size());
  for (size_t index = 0; index < replacements.size(); ++index) {
    if (reasons[index].empty()) {
      contractions[index] = {nodes[index], replacements[index].inputs};
    }
  }
  for (const size_t index : break_joint_cycles(contractions)) {
    reasons[index] = "it would close a cycle together with other instances";
  }
  return {std::move(nodes), std::move(reasons)};
}

}  // namespace plugin

ReplaceReport replace_regions(Model& model, const std::vector<Replacement>& replacements) {
  sort_nodes(model);
  const matching::RegionIndex regions(model);
  auto [nodes, reasons] = plugin::resolve_conflicts(regions, replacements);
  for (const Replacement& replacement : replacements) {
    plugin::check_body(replacement, model);
  }
  ReplaceReport report;
  if (replacements.empty()) {
    report.warnings = separate_fallbacks(model);
    return report;
  }
  separate_initializers_from_inputs(model);
  plugin::declare_output_types(model, replacements);
  plugin::Replacer replacer(model, regions, report);
  for (size_t index = 0; index < replacements.size(); ++index) {
    if (reasons[index].empty()) {
      reasons[index] = replacer.apply(replacements[index], nodes[index]);
    }
    if (!reasons[index].empty()) {
      report.skipped.push_back({index, reasons[index]});
    }
  }
  replacer.finish();
  return report;
}

}  // namespace graftwork
