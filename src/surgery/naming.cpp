#include "surgery/naming.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/renaming.h"

namespace graftwork::surgery {
namespace {

constexpr const char* kSymbolOperators = "+-*/%^(),";

/// Maps each operand of an expression. A number is none, and neither is the name of a function.
std::string map_operands(const std::string& symbol, const SymbolMapping& mapping) {
  std::string result;
  for (size_t begin = 0; begin < symbol.size();) {
    const size_t end = std::min(symbol.find_first_of(kSymbolOperators, begin), symbol.size());
    std::string piece = symbol.substr(begin, end - begin);
    if (const size_t first = piece.find_first_not_of(' '); first != std::string::npos) {
      const std::string name = piece.substr(first, piece.find_last_not_of(' ') + 1 - first);
      if (!to_number<double>(name) && symbol[end] != '(') {
        piece.replace(first, name.size(), mapping(name));
      }
    }
    result += piece + symbol.substr(end, 1);
    begin = end + 1;
  }
  return result;
}

/// A declaration that belongs to no value follows the value that it repeats, or else must not come
/// to describe one.
void follow_in_loose_declarations(Graph& graph, const std::map<Value*, std::string>& moves,
                                  const std::set<std::string>& wanted) {
  std::erase_if(graph.loose_declarations, [&](const LooseDeclaration& each) {
    return wanted.contains(each.name) && graph.resolve(each.name) == nullptr;
  });
  for (LooseDeclaration& each : graph.loose_declarations) {
    if (const auto move = moves.find(graph.resolve(each.name)); move != moves.end()) {
      each.name = move->second;
    }
  }
}

}  // namespace

const std::string& new_name_of(const std::string& name, const TextMap& new_names) {
  const auto found = new_names.find(name);
  return found != new_names.end() ? found->second : name;
}

Sample with_new_names(Sample sample, const TextMap& new_names) {
  for (NamedTensor& each : sample) {
    each.name = new_name_of(each.name, new_names);
  }
  return sample;
}

bool is_model_port(const Value& value) {
  return value.graph().parent() == nullptr &&
         (value.is_input() || std::ranges::any_of(value.uses(), [&](const Use& use) {
            return use.node == &value.graph().results();
          }));
}

void require_renamable(const Value& value) {
  const auto is_engine = [](const Node* node) {
    return node != nullptr && node->op == Operator{"EPContext", "com.microsoft"};
  };
  if (is_engine(value.producer()) || std::ranges::any_of(value.uses(), is_engine, &Use::node)) {
    throw Error(ErrorCode::Unsupported,
                "is known by that name to a compiled engine; edit the model before building one",
                {}, describe("tensor", value.name()));
  }
}

TextMap rename_tensors(Model& model, const TextMap& new_names, NameSupply& names,
                       std::set<std::string> wanted) {
  std::map<Value*, std::string> moves;
  for (const auto& [old_name, name] : new_names) {
    moves.emplace(model.graph->find_value(old_name), name);
    wanted.insert(name);
  }
  const auto spare_name = [&](const std::string& stem) {
    std::string name = names.fresh(stem);
    while (wanted.contains(name)) {
      name = names.fresh(stem);
    }
    return name;
  };
  TextMap displaced;
  TextMap in_main_graph = new_names;
  for (Graph* const graph : graphs_within(*model.graph)) {
    for (Value* const value : graph->values()) {
      if (wanted.contains(value->name()) && !moves.contains(value)) {
        const std::string& name = moves[value] = spare_name(value->name());
        displaced.emplace(value->name(), name);
        if (graph == model.graph.get()) {
          in_main_graph.emplace(value->name(), name);
        }
      }
    }
    follow_in_loose_declarations(*graph, moves, wanted);
  }
  for (const auto& [old_name, name] : in_main_graph) {
    if (old_name != name) {
      require_renamable(*model.graph->find_value(old_name));
    }
  }
  for (const auto& [value, name] : moves) {
    value->graph().rename(*value, spare_name("moving"));
  }
  for (const auto& [value, name] : moves) {
    value->graph().rename(*value, name);
  }
  rename_in_notes(model, in_main_graph);
  return displaced;
}

std::set<std::string> names_in_symbol(const std::string& symbol) {
  std::set<std::string> names = {symbol};
  map_operands(symbol, [&](const std::string& name) { return *names.insert(name).first; });
  return names;
}

std::set<std::string> dimension_names_of(Model& model) {
  std::set<std::string> names;
  map_symbols(model, [&](const std::string& symbol) {
    if (!names.contains(symbol)) {
      names.merge(names_in_symbol(symbol));
    }
    return symbol;
  });
  return names;
}

void rename_dimensions(Model& model, const TextMap& new_names) {
  const auto as_operand = [&](const std::string& old_name) {
    const std::string& name = new_name_of(old_name, new_names);
    return name.find_first_of(kSymbolOperators) == std::string::npos ? name : "(" + name + ")";
  };
  map_symbols(model, [&](const std::string& symbol) {
    const auto whole = new_names.find(symbol);
    return whole != new_names.end() ? whole->second : map_operands(symbol, as_operand);
  });
}

std::string take_numbered_name(const std::string& wanted, std::set<std::string>& taken) {
  for (size_t number = 1;; ++number) {
    if (const auto [name, is_new] = taken.insert(fmt::format("{}_{}", wanted, number)); is_new) {
      return *name;
    }
  }
}

}  // namespace graftwork::surgery
