#include "graftwork/surgery/rename.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/runtime/runner.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/renaming.h"
#include "surgery/interface.h"
#include "surgery/naming.h"

namespace graftwork {
namespace {

using namespace surgery;

std::set<std::string> dimension_names_of_ports(const Graph& graph) {
  std::set<std::string> names;
  const auto add = [&](ValueType type) {
    map_symbols(type, [&](const std::string& symbol) {
      names.merge(names_in_symbol(symbol));
      return symbol;
    });
  };
  for (const Value* const input : graph.inputs()) {
    add(input->type);
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    add(graph.output_type(index));
  }
  return names;
}

class Renamer {
 public:
  Renamer(Model& model, const RenameOptions& options)
      : model_(&model),
        options_(&options),
        dimensions_(dimension_names_of(model)),
        port_dimensions_(dimension_names_of_ports(*model.graph)) {}

  RenameReport run() && {
    for (const auto& [old_name, name] : options_->names) {
      sort_in(old_name, name);
    }
    require_distinct_tensors();
    NameSupply names(*model_);
    report_.displaced = rename_tensors(*model_, report_.tensors, names);
    rename_dimensions(*model_, with_displaced_dimensions());
    return std::move(report_);
  }

 private:
  bool takes_tensors() const { return options_->kinds != RenameOptions::Kinds::Dimensions; }
  bool takes_dimensions() const { return options_->kinds != RenameOptions::Kinds::Tensors; }

  Error unknown_name(const std::string& name) const {
    std::vector<std::string> known;
    for (const Value* const value : model_->graph->values()) {
      if (takes_tensors() && is_model_port(*value)) {
        known.push_back(value->name());
      }
    }
    if (takes_dimensions()) {
      known.insert(known.end(), port_dimensions_.begin(), port_dimensions_.end());
    }
    const std::string kinds = takes_dimensions() ? "tensor or dimension" : "tensor";
    return {ErrorCode::NotFound,
            fmt::format("has no {} '{}'{}", takes_tensors() ? kinds : "dimension", name,
                        suggest_or_list(name, known))};
  }

  /// What the user sees of the model comes first: an inner name counts only if no port has it.
  void sort_in(const std::string& old_name, const std::string& name) {
    const Value* const value = takes_tensors() ? model_->graph->find_value(old_name) : nullptr;
    const bool is_port = value != nullptr && is_model_port(*value);
    const bool is_dimension =
        takes_dimensions() && (is_port ? port_dimensions_ : dimensions_).contains(old_name);
    if (value == nullptr && !is_dimension) {
      throw unknown_name(old_name);
    }
    if (name.empty()) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("the new name of '{}' is empty", old_name));
    }
    if (is_port || !is_dimension) {
      report_.tensors.emplace(old_name, name);
    }
    if (is_dimension && to_number<int64_t>(name)) {
      throw Error(ErrorCode::InvalidInput,
                  "cannot have a number as its name; `graftwork fold` can fix an input's sizes", {},
                  describe("dimension", old_name));
    }
    if (is_dimension) {
      report_.dimensions.emplace(old_name, name);
    }
    if (is_port && is_dimension) {
      report_.warnings.push_back(
          fmt::format("'{}' names both a tensor and a dimension, and both are renamed; the option "
                      "`only` picks one",
                      old_name));
    }
  }

  void require_distinct_tensors() const {
    TextMap holders;
    for (const Value* const value : model_->graph->values()) {
      if (!is_model_port(*value) && !report_.tensors.contains(value->name())) {
        continue;
      }
      const auto [holder, is_new] =
          holders.emplace(new_name_of(value->name(), report_.tensors), value->name());
      if (!is_new) {
        throw Error(ErrorCode::InvalidInput,
                    fmt::format("'{}' and '{}' would both be called '{}'; rename the other too",
                                holder->second, value->name(), holder->first));
      }
    }
  }

  /// Runtimes take dimensions of one name to be equal, which only the user can say of them.
  TextMap with_displaced_dimensions() {
    TextMap all = report_.dimensions;
    TextMap holders;
    std::set<std::string> taken = dimensions_;
    for (const auto& [old_name, name] : report_.dimensions) {
      taken.insert(name);
    }
    for (const auto& [old_name, name] : report_.dimensions) {
      const bool is_held = dimensions_.contains(name) && !all.contains(name);
      if (is_held && !port_dimensions_.contains(name)) {
        all.emplace(name, take_numbered_name(name, taken));
      } else if (is_held) {
        holders.emplace(name, name);
      }
      if (const auto [holder, is_new] = holders.emplace(name, old_name); !is_new) {
        report_.warnings.push_back(
            fmt::format("the dimensions '{}' and '{}' now have one name, so they must be equal in "
                        "every run",
                        holder->second, old_name));
      }
    }
    return all;
  }

  Model* model_;
  const RenameOptions* options_;
  std::set<std::string> dimensions_;
  std::set<std::string> port_dimensions_;
  RenameReport report_;
};

template <typename Map>
void rename_keys(Map& map, const TextMap& new_names) {
  for (auto& [name, value] : std::exchange(map, {})) {
    map.emplace(new_name_of(name, new_names), std::move(value));
  }
}

}  // namespace

std::set<std::string> renamable_names(Model& model) {
  std::set<std::string> names = dimension_names_of(model);
  for (const Value* const value : model.graph->values()) {
    names.insert(value->name());
  }
  return names;
}

RenameReport rename_in_model(Model& model, const RenameOptions& options) {
  try {
    prepare_for_surgery(model);
    return Renamer(model, options).run();
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

VerifyReport verify_renaming(const Model& original, const Model& renamed,
                             const RenameReport& report, const VerifyOptions& options) {
  TextMap old_names;
  for (const auto& [old_name, name] : report.tensors) {
    old_names.emplace(name, old_name);
  }
  VerifyOptions own = options;
  rename_keys(own.inputs.shapes, report.tensors);
  rename_keys(own.inputs.ranges, report.tensors);
  rename_keys(own.tolerances.absolute, report.tensors);
  rename_keys(own.tolerances.relative, report.tensors);
  for (Sample& sample : own.inputs.supplied) {
    sample = with_new_names(sample, report.tensors);
  }
  const Runner runner(original, {.runtime = options.runtime, .unoptimized = true});
  const auto expect = [&](const Sample& inputs) {
    return with_new_names(runner.run(with_new_names(inputs, old_names)).outputs, report.tensors);
  };
  return verify_results(expect, renamed, own);
}

}  // namespace graftwork
