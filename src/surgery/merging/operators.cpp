#include "surgery/merging/operators.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "graftwork/surgery/opset.h"
#include "internal/formats/onnx/message.h"
#include "internal/formats/onnx/schema.h"
#include "surgery/naming.h"

namespace graftwork::merging {
namespace {

/// A node that may mean something else in that version of its domain; null if there is none.
const Node* find_node_bound_to_version(const Model& model, const Opset& other) {
  const FunctionTable functions = function_table(model);
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (node.op.domain != other.domain || functions.contains(node.op)) {
        continue;
      }
      const std::optional<Schema> schema = Schema::find(node, model.opsets);
      if (!schema || schema != Schema::find(node, {&other, 1})) {
        return &node;
      }
    }
  }
  return nullptr;
}

void set_domain_version(Model& model, const Opset& wanted) {
  const auto set_in = [&](std::vector<Opset>& opsets) {
    for (Opset& opset : opsets) {
      opset.version = opset.domain == wanted.domain ? wanted.version : opset.version;
    }
  };
  set_in(model.opsets);
  for (Function& function : model.functions) {
    set_in(function.opsets);
  }
}

void settle_domain(const std::string& domain, Model& older, Model& newer, MergeReport& report) {
  const Opset low = {domain, find_opset_version(older.opsets, domain).value_or(1)};
  const Opset high = {domain, find_opset_version(newer.opsets, domain).value_or(1)};
  if (is_default_domain(domain)) {
    try {
      std::ranges::move(convert_opset(older, high.version).warnings,
                        std::back_inserter(report.warnings));
    } catch (const Error& error) {
      const std::string cause = error.cause().substr(0, error.cause().rfind("; "));
      throw Error(error.code(), cause + "; `graftwork convert` can lower the other model's opset",
                  older.origin.path(), error.subject());
    }
    return;
  }
  const Node* const obstacle = find_node_bound_to_version(older, high);
  if (obstacle == nullptr) {
    set_domain_version(older, high);
  } else if (find_node_bound_to_version(newer, low) == nullptr) {
    set_domain_version(newer, low);
  } else {
    throw Error(ErrorCode::Unsupported,
                fmt::format("is of version {} of '{}', and may mean something else in the other "
                            "model's version {}; export both with one version",
                            low.version, domain, high.version),
                older.origin.path(), describe(*obstacle));
  }
}

void rename_functions(Model& model, const std::map<Operator, Operator>& new_ids) {
  const auto update = [&](Operator& op) {
    if (const auto found = new_ids.find(op); found != new_ids.end()) {
      op = found->second;
    }
  };
  for (Function& function : model.functions) {
    update(function.id);
  }
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      update(node.op);
    }
  }
}

}  // namespace

void settle_versions(Model& first, Model& second, MergeReport& report) {
  for (const Opset& opset : std::vector(second.opsets)) {
    const int64_t own = find_opset_version(first.opsets, opset.domain).value_or(opset.version);
    if (own < opset.version) {
      settle_domain(opset.domain, first, second, report);
    } else if (own > opset.version) {
      settle_domain(opset.domain, second, first, report);
    }
  }
  for (const Opset& opset : second.opsets) {
    if (!find_opset_version(first.opsets, opset.domain)) {
      first.opsets.push_back(opset);
    }
  }
  first.format_version = std::max(first.format_version, second.format_version);
}

void move_functions(Model& first, Model& second, MergeReport& report) {
  const FunctionTable own = function_table(first);
  std::set<std::string> taken;  // TensorRT finds a function by its name alone.
  for (const Model* const model : {&first, &second}) {
    for (const Function& function : model->functions) {
      taken.insert(function.id.type);
    }
  }
  // Renaming a function makes its callers differ too.
  for (bool has_renamed = true; has_renamed;) {
    std::map<Operator, Operator> new_ids;
    for (const Function& function : second.functions) {
      const auto namesake = own.find(function.id);
      if (namesake != own.end() && to_bytes(*namesake->second) != to_bytes(function)) {
        Operator& id = new_ids[function.id] = function.id;
        id.type = surgery::take_numbered_name(id.type, taken);
        report.renamed_functions.emplace(format_operator(function.id), format_operator(id));
      }
    }
    rename_functions(second, new_ids);
    has_renamed = !new_ids.empty();
  }
  for (Function& function : std::exchange(second.functions, {})) {
    if (!own.contains(function.id)) {
      first.functions.push_back(std::move(function));
    }
  }
}

}  // namespace graftwork::merging
