#include "graftwork/graph/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "internal/graph/lookup.h"

namespace graftwork {
namespace {

constexpr size_t kMostSuggestions = 3;
constexpr size_t kComparedLength = 200;

size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : left) {
    size_t diagonal = row[0]++;
    for (size_t index = 1; index < row.size(); ++index) {
      const size_t replaced = diagonal + (letter == right[index - 1] ? 0 : 1);
      diagonal = row[index];
      row[index] = std::min({replaced, row[index] + 1, row[index - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

NameSupply::NameSupply(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (const Value* const value : graph->values()) {
      ++entries_[value->name()].holders;
    }
    for (const LooseDeclaration& declaration : graph->loose_declarations) {
      entries_.try_emplace(declaration.name);
    }
  }
}

std::string NameSupply::fresh(const std::string& wanted) {
  std::string name = wanted;
  while (!entries_.try_emplace(name, Entry{.holders = 1}).second) {
    name = fmt::format("{}_{}", wanted, ++entries_[wanted].last_suffix);
  }
  return name;
}

bool NameSupply::is_unique(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() || found->second.holders <= 1;
}

std::string free_node_name(const std::string& wanted, const Graph& graph) {
  std::string name = wanted;
  // Steps that double find a gap soon, however many names were made this way before.
  for (size_t step = 1; graph.find_node(name) != nullptr; step *= 2) {
    name = fmt::format("{}_{}", wanted, graph.node_count() + step);
  }
  return name;
}

std::string suggest_names(std::string_view name, const std::vector<std::string>& candidates) {
  name = name.substr(0, kComparedLength);
  std::vector<std::pair<size_t, std::string_view>> near;
  for (const std::string_view candidate : candidates) {
    const size_t distance = edit_distance(name, candidate.substr(0, kComparedLength));
    if (distance <= (name.size() + 1) / 3 || candidate.find(name) != std::string_view::npos) {
      near.emplace_back(distance, candidate);
    }
  }
  std::ranges::sort(near);
  std::vector<std::string_view> nearest;
  for (size_t index = 0; index < std::min(near.size(), kMostSuggestions); ++index) {
    nearest.push_back(near[index].second);
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", fmt::join(nearest, "' or '"));
}

Value* find_value(const Model& model, const std::string& name) {
  Value* const exact = model.graph->find_value(name);
  if (exact != nullptr || model.dialect != Dialect::TensorFlow) {
    return exact;
  }
  const auto key = std::ranges::find(model.signature_keys, name, &Property::key);
  return model.graph->find_value(key != model.signature_keys.end() ? key->value : name + ":0");
}

Value& require_value(const Model& model, const std::string& name) {
  if (Value* const value = find_value(model, name)) {
    return *value;
  }
  const auto fault = [&](const std::string& cause) {
    return Error(ErrorCode::NotFound, cause, model.origin.path(), describe("tensor", name));
  };
  for (const Graph* const graph : all_graphs(model)) {
    if (graph->find_value(name) != nullptr) {
      throw fault("is inside a subgraph or a function; only the main graph's can be named");
    }
  }
  std::vector<std::string> candidates;
  for (const Value* const value : model.graph->values()) {
    const bool drops_port = model.dialect == Dialect::TensorFlow && value->name().ends_with(":0") &&
                            !name.ends_with(":0");
    candidates.push_back(value->name().substr(0, value->name().size() - (drops_port ? 2 : 0)));
  }
  for (const Property& key : model.signature_keys) {
    candidates.push_back(key.key);
  }
  throw fault("is not in the model" + suggest_names(name, candidates));
}

bool marks_all(const std::vector<std::string>& names) {
  return names == std::vector<std::string>{"mark", "all"} ||
         names == std::vector<std::string>{"mark all"};
}

std::vector<Value*> select_outputs(const Model& model, const std::vector<std::string>& names,
                                   const std::vector<std::string>& excluded) {
  std::unordered_set<const Value*> passed_over = {nullptr};
  for (const std::string& name : excluded) {
    passed_over.insert(&require_value(model, name));
  }
  std::vector<Value*> selected;
  const auto add = [&](Value* value) {
    if (passed_over.insert(value).second) {
      selected.push_back(value);
    }
  };
  if (marks_all(names)) {
    for (const Node& node : model.graph->nodes()) {
      if (node.op.type != "Constant") {
        std::ranges::for_each(node.outputs(), add);
      }
    }
  } else {
    for (const std::string& name : names) {
      add(&require_value(model, name));
    }
  }
  if (names.empty() || marks_all(names)) {
    std::ranges::for_each(model.graph->outputs(), add);
  }
  if (selected.empty()) {
    throw Error(ErrorCode::InvalidInput, "no output is left", model.origin.path());
  }
  return selected;
}

}  // namespace graftwork
