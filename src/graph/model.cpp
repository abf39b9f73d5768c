#include "graftwork/graph/model.h"

#include <algorithm>
#include "internal/base/file.h"
#include "internal/graph/guards.h"

namespace graftwork {
namespace {

std::string attribute_tensor_name(const Node& node, const Attribute& attribute) {
  const Value* const output = node.outputs().empty() ? nullptr : node.outputs().front();
  if (output != nullptr && (node.op.type == "Constant" || node.op.type == "Const")) {
    return output->name();
  }
  const bool by_output = node.name().empty() && output != nullptr;
  return (by_output ? output->name() : node.name()) + "." + attribute.name;
}

/// A model is const in its structure only: what it holds is reached through pointers.
ConstantSite site_of(const Constant& constant, std::string name) {
  return {.constant = const_cast<Constant*>(&constant), .name = std::move(name)};
}

}  // namespace

std::optional<int64_t> find_opset_version(std::span<const Opset> opsets, std::string_view domain) {
  for (const Opset& opset : opsets) {
    if (opset.domain == domain || (is_default_domain(opset.domain) && is_default_domain(domain))) {
      return opset.version;
    }
  }
  return std::nullopt;
}

std::filesystem::path Origin::path() const { return model_file ? model_file->path() : ""; }

void Origin::verify_unchanged() const {
  if (model_file) {
    model_file->verify_unchanged();
  }
  for (const auto* const files : {&data_files, &other_inputs}) {
    for (const auto& file : *files) {
      file->verify_unchanged();
    }
  }
}

void require_not_an_input(const std::filesystem::path& path, const Origin& origin) {
  const auto is_replaced = [&](const std::filesystem::path& file) { return replaces(path, file); };
  const auto is_read = [&](const auto& file) { return is_replaced(file->path()); };
  if ((origin.model_file && is_replaced(origin.path())) ||
      std::ranges::any_of(origin.other_inputs, is_read) ||
      std::ranges::any_of(origin.data_paths, is_replaced)) {
    throw Error(ErrorCode::InvalidArgument,
                "writing it would destroy the model; choose another name", path);
  }
}

void import_domain(Model& model, const std::string& domain) {
  if (!find_opset_version(model.opsets, domain)) {
    model.opsets.push_back({.domain = domain, .version = 1});
  }
}

std::vector<Graph*> graphs_within(Graph& root) {
  std::vector<Graph*> graphs = {&root};
  for (size_t index = 0; index < graphs.size(); ++index) {
    const std::vector<Graph*> inner = graphs[index]->subgraphs();
    graphs.insert(graphs.end(), inner.begin(), inner.end());
  }
  return graphs;
}

std::vector<Graph*> all_graphs(const Model& model) {
  std::vector<Graph*> graphs = graphs_within(*model.graph);
  for (const Function& function : model.functions) {
    const std::vector<Graph*> inner = graphs_within(*function.body);
    graphs.insert(graphs.end(), inner.begin(), inner.end());
  }
  return graphs;
}

size_t count_nodes(const std::vector<Graph*>& graphs) {
  size_t count = 0;
  for (const Graph* const graph : graphs) {
    count += graph->node_count();
  }
  return count;
}

std::vector<ConstantSite> all_constants(const Model& model) {
  std::vector<ConstantSite> sites;
  for (const Graph* const graph : all_graphs(model)) {
    for (const Value* const value : graph->values()) {
      if (value->initializer() != nullptr) {
        sites.push_back(site_of(*value->initializer(), value->name()));
      }
    }
    for (const Node& node : graph->nodes()) {
      for (const Attribute& attribute : node.attributes()) {
        for (const Constant& constant : attribute.all<Constant>()) {
          sites.push_back(site_of(constant, attribute_tensor_name(node, attribute)));
        }
      }
    }
  }
  for (const Function& function : model.functions) {
    for (const Attribute& attribute : function.defaults) {
      for (const Constant& constant : attribute.all<Constant>()) {
        sites.push_back(site_of(constant, function.id.type + "." + attribute.name));
      }
    }
  }
  return sites;
}

uint64_t count_stripped(const Model& model) {
  uint64_t count = 0;
  for (const ConstantSite& site : all_constants(model)) {
    count += site.constant->tensor.is_absent() ? 1 : 0;
  }
  return count;
}

std::vector<const SparseConstant*> all_sparse_constants(const Model& model) {
  std::vector<const SparseConstant*> found;
  const auto collect = [&](std::span<const Attribute> attributes) {
    for (const Attribute& attribute : attributes) {
      for (const SparseConstantPtr& constant : attribute.all<SparseConstantPtr>()) {
        found.push_back(constant.get());
      }
    }
  };
  for (const Graph* const graph : all_graphs(model)) {
    for (const Value* const value : graph->values()) {
      if (value->sparse_initializer() != nullptr) {
        found.push_back(value->sparse_initializer());
      }
    }
    for (const Node& node : graph->nodes()) {
      collect(node.attributes());
    }
  }
  for (const Function& function : model.functions) {
    collect(function.defaults);
  }
  return found;
}

}  // namespace graftwork
