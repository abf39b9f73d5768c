#include "surgery/interface.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graftwork/graph/edit.h"
#include "graftwork/runtime/runner.h"
#include "internal/analysis/evaluation.h"
#include "internal/analysis/shapes.h"
#include "internal/graph/lookup.h"

namespace graftwork::surgery {
namespace {

constexpr size_t kMostListedNames = 8;

bool has_kind(const ValueType& type) {
  return type.dtype != DType::Undefined || !type.other.empty();
}

bool is_complete(const ValueType& type) {
  return !type.other.empty() || (has_kind(type) && type.shape);
}

void complete_by_running(const Model& model, std::span<Value* const> values,
                         const TypeSearch& search, std::vector<ValueType>& types) {
  std::map<std::string, ValueType*> wanted;
  RunnerOptions options = {.runtime = search.runtime, .unoptimized = true};
  for (size_t index = 0; index < values.size(); ++index) {
    if (search.always_run || !is_complete(types[index])) {
      wanted.emplace(values[index]->name(), &types[index]);
      options.outputs.push_back(values[index]->name());
    }
  }
  if (wanted.empty()) {
    return;
  }
  const Sample inputs = make_inputs(model, search.inputs).samples.front();
  for (const auto& [name, tensor] : Runner(model, options).run(inputs).outputs) {
    if (ValueType* const type = wanted[name]) {
      type->dtype = tensor.dtype();
      type->shape = search.always_run ? ValueType::tensor(tensor.dtype(), tensor.shape()).shape
                                      : std::vector<Dimension>(tensor.shape().size());
    }
  }
}

}  // namespace

void prepare_for_surgery(Model& model) {
  if (!model.training.empty()) {
    throw Error(ErrorCode::Unsupported,
                "has training information, which would no longer fit it; export it for inference",
                model.origin.path());
  }
  sort_nodes(model);
}

std::string suggest_or_list(const std::string& name, std::vector<std::string> known) {
  if (std::string nearest = suggest_names(name, known); !nearest.empty() || known.empty()) {
    return nearest;
  }
  const bool has_more = known.size() > kMostListedNames;
  known.resize(std::min(known.size(), kMostListedNames));
  return fmt::format("; there are '{}'{}", fmt::join(known, "', '"), has_more ? " and more" : "");
}

Value& require_model_input(const Model& model, const std::string& name) {
  Value* const value = model.graph->find_value(name);
  if (value != nullptr && value->is_input()) {
    return *value;
  }
  std::vector<std::string> inputs;
  std::ranges::transform(model.graph->inputs(), std::back_inserter(inputs), &Value::name);
  throw Error(ErrorCode::NotFound, "is not an input of the model" + suggest_or_list(name, inputs),
              model.origin.path(), describe("tensor", name));
}

void require_declarable(const Value& value, const ValueType& type, bool is_new,
                        const std::string& failure) {
  if (!has_kind(type) || (is_new && !is_complete(type))) {
    throw Error(
        ErrorCode::InvalidInput,
        fmt::format(
            "has a {} that neither inference nor a run could find; `graftwork extract` takes "
            "it as NAME:SHAPE:DTYPE{}{}",
            has_kind(type) ? "rank" : "type", failure.empty() ? "" : ". ", failure),
        {}, describe("tensor", value.name()));
  }
}

std::vector<ValueType> find_types(const Model& model, std::span<Value* const> values,
                                  const TypeSearch& search, std::string& failure) {
  const Evaluation facts(model);
  std::vector<ValueType> types;
  for (const Value* const value : values) {
    types.push_back(with_inferred(declared_type(*value), facts.fact(value).type));
  }
  try {
    complete_by_running(model, values, search, types);
  } catch (const Error& error) {
    if (search.always_run) {
      throw;
    }
    failure = error.cause();
  }
  return types;
}

FunctionSweeper::FunctionSweeper(Model& model) : model_(&model) {
  for (const auto& [id, function] : functions_called_by(*model.graph, function_table(model))) {
    called_before_.insert(id);
  }
}

void FunctionSweeper::sweep() {
  FunctionTable unneeded = function_table(*model_);
  const auto keep_callees = [&](Graph& caller) {
    for (const auto& [id, function] : functions_called_by(caller, unneeded)) {
      unneeded.erase(id);
    }
  };
  keep_callees(*model_->graph);
  for (const Function& function : model_->functions) {
    if (!called_before_.contains(function.id) && unneeded.erase(function.id) != 0) {
      keep_callees(*function.body);
    }
  }
  std::erase_if(model_->functions,
                [&](const Function& each) { return unneeded.contains(each.id); });
}

}  // namespace graftwork::surgery
