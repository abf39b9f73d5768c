#include "graftwork/surgery/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/analysis/type_guard.h"
#include "internal/formats/onnx/renaming.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/weightless.h"
#include "surgery/interface.h"
#include "surgery/merging/links.h"
#include "surgery/merging/operators.h"
#include "surgery/naming.h"

namespace graftwork {
namespace {

using namespace merging;
using namespace surgery;

/// What an output declared stays with its value, as an unknown operator's type must.
void drop_connected_outputs(Graph& graph, const std::vector<Link>& links) {
  std::unordered_set<const Value*> connected;
  for (const Link& link : links) {
    if (!link.source->is_input() && is_model_port(*link.source)) {
      connected.insert(link.source);
      link.source->type = link.type;
    }
  }
  for (size_t index = graph.outputs().size(); index-- > 0;) {
    if (connected.contains(graph.outputs()[index])) {
      graph.remove_output(index);
    }
  }
}

std::set<std::string> tensor_names_in(const Model& model) {
  std::set<std::string> names;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (const Value* const value : graph->values()) {
      names.insert(value->name());
    }
    for (const LooseDeclaration& declaration : graph->loose_declarations) {
      names.insert(declaration.name);
    }
  }
  return names;
}

/// Leaves no name in both models, but for those of the linked inputs. Ports come before inner
/// tensors, and the first model before the second.
class NameSettler {
 public:
  NameSettler(Model& first, Model& second, const std::vector<Link>& links)
      : first_(&first), second_(&second), names_(first) {
    const std::set<std::string> of_first = tensor_names_in(first);
    for (const std::string& name : tensor_names_in(second)) {
      if (!of_first.contains(name)) {
        names_.fresh(name);  // So that no new name is one of these.
      }
    }
    for (const Link& link : links) {
      linked_.insert(link.input);
      if (link.input->name() != link.source->name()) {
        require_renamable(*link.input);
        keep_name_of_output(*link.input);
        new_names_.emplace(link.input->name(), names_.fresh(link.input->name()));
      }
    }
  }

  void run(MergeReport& report) && {
    std::set<std::string> ports;
    for (const Value* const value : second_->graph->values()) {
      if (!is_model_port(*value) || linked_.contains(value)) {
        continue;
      }
      const Value* const namesake = first_->graph->find_value(value->name());
      if (namesake == nullptr || !is_model_port(*namesake)) {
        ports.insert(value->name());
        continue;
      }
      const std::string& name = report.renamed_ports[value->name()] = names_.fresh(value->name());
      report.warnings.push_back(fmt::format(
          "both models have an input or an output '{}', so the second one's is now '{}'",
          value->name(), name));
    }
    new_names_.insert(report.renamed_ports.begin(), report.renamed_ports.end());
    rename_tensors(*first_, {}, names_, ports);
    rename_in_second();
  }

 private:
  /// A connected input may be an output too.
  void keep_name_of_output(Value& input) {
    Graph& graph = input.graph();
    const std::string name = input.name();
    if (is_graph_output(input)) {
      graph.rename(input, names_.fresh(name));
      Node& identity = graph.append({.type = "Identity"}, {}, {name});
      input.replace_uses_with(*identity.output(0));
      identity.set_input(0, &input);
    }
  }

  void rename_in_second() {
    const std::set<std::string> taken = tensor_names_in(*first_);
    for (Graph* const graph : graphs_within(*second_->graph)) {
      graph->loose_declarations.clear();
      for (Value* const value : graph->values()) {
        if (!taken.contains(value->name()) || linked_.contains(value)) {
          continue;
        }
        if (graph->parent() != nullptr) {
          graph->rename(*value, names_.fresh(value->name()));
        } else if (!new_names_.contains(value->name())) {
          new_names_.emplace(value->name(), names_.fresh(value->name()));
        }
      }
    }
    rename_tensors(*second_, new_names_, names_);
  }

  Model* first_;
  Model* second_;
  NameSupply names_;
  std::unordered_set<const Value*> linked_;
  TextMap new_names_;  ///< For the second model's main graph.
};

void append_graph(const Graph& added, const std::vector<Link>& links, Graph& graph) {
  GraphCopier copier;
  copier.node_name = [](const std::string& name, const Graph& into) {
    return name.empty() ? name : free_node_name(name, into);
  };
  std::unordered_set<const Value*> linked;
  for (const Link& link : links) {
    copier.bind(*link.input, link.source);
    linked.insert(link.input);
  }
  copier.copy_body(added, graph);
  for (Value* const input : added.inputs()) {
    if (!linked.contains(input)) {
      graph.mark_input(*copier.copy_of(input));
    }
  }
  for (size_t index = 0; index < added.outputs().size(); ++index) {
    Value& output = *copier.copy_of(added.outputs()[index]);
    if (std::ranges::count(graph.outputs(), &output) == 0) {
      graph.add_output(output, added.output_type(index));
    }
  }
}

void merge_metadata(const Model& second, Model& first) {
  merge_notes(second, first);
  for (const Property& property : second.metadata) {
    // Graftwork's own records describe one whole model.
    if (!property.key.starts_with("graftwork.") &&
        std::ranges::count(first.metadata, property.key, &Property::key) == 0) {
      first.metadata.push_back(property);
    }
  }
  if (count_stripped(first) != 0) {
    set_weightless_mark(first, true);
  }
}

void merge_origins(const Origin& second, Origin& first) {
  const auto append = [](const auto& items, auto& list) {
    list.insert(list.end(), items.begin(), items.end());
  };
  append(second.data_files, first.data_files);
  append(second.data_paths, first.data_paths);
  append(second.other_inputs, first.other_inputs);
  for (const auto& file : {first.model_file, second.model_file}) {
    if (file) {
      first.other_inputs.push_back(file);
    }
  }
}

void report_links(const std::vector<Link>& links, MergeReport& report) {
  for (const Link& link : links) {
    if (link.is_shared_input) {
      report.shared_inputs.push_back(link.input->name());
    } else {
      report.connections.push_back({link.source->name(), link.input->name()});
    }
  }
  if (links.empty()) {
    report.warnings.emplace_back(
        "no tensor joins the models, so they run side by side; the option `connect` joins them");
  }
}

}  // namespace

MergeReport merge_models(Model& first, Model second, const MergeOptions& options) {
  MergeReport report;
  for (Model* const model : {&first, &second}) {
    prepare_for_surgery(*model);
    separate_initializers_from_inputs(*model);
    rename_dimensions(*model, {{"?", ""}, {"None", ""}});  // These stand for any size.
  }
  // A runtime would build on a stale size, as is left where only an input's batch was freed.
  if (std::ranges::any_of(first.graph->inputs(),
                          [](const Value* input) { return !input->type.fixed_shape(); })) {
    TypeGuard(first).refresh();
  }
  settle_versions(first, second, report);
  const std::vector<Link> links = find_links(first, second, options);
  report_links(links, report);
  if (!options.keeps_connected_outputs) {
    drop_connected_outputs(*first.graph, links);
  }
  settle_dimensions(first, second, links, report);
  NameSettler(first, second, links).run(report);
  move_functions(first, second, report);
  append_graph(*second.graph, links, *first.graph);
  merge_metadata(second, first);
  merge_origins(second.origin, first.origin);
  sort_nodes(first);
  return report;
}

}  // namespace graftwork
