#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "callback.h"
#include "graftwork/formats/onnx/inference.h"
#include "graftwork/formats/onnx/text.h"
#include "graftwork/plugin/replace.h"
#include "graftwork/rewrite/match.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/message.h"
#include "values.h"

namespace graftwork::python {
namespace {

/// The text, a predicate or None, and what computes attributes or None.
using PatternSpec =
    std::tuple<std::string, std::optional<nb::callable>, std::optional<nb::callable>>;

/// A match that owns what it shows, since Python may keep it.
struct FoundMatch {
  std::string name;
  std::vector<Handle<Value>> inputs;
  std::vector<Handle<Value>> outputs;
  std::vector<Handle<Node>> nodes;
  std::map<std::string, Handle<Value>> values;
  std::vector<Attribute> attributes;
  std::map<std::string, ValueType> types;

  const ValueType& type_of(const std::string& value) const {
    if (!types.contains(value)) {
      throw Error(ErrorCode::NotFound, "the pattern has no value '" + value + "'");
    }
    return types.at(value);
  }
};

FoundMatch snapshot(const Match& match, const Inference& facts, const ModelPtr& model) {
  FoundMatch found = {.name = match.pattern->function().id.type,
                      .nodes = handles_to(match.nodes, model),
                      .attributes = match.attributes};
  std::ranges::copy_if(handles_to(match.inputs, model), std::back_inserter(found.inputs),
                       &Handle<Value>::object);
  std::ranges::copy_if(handles_to(match.outputs, model), std::back_inserter(found.outputs),
                       &Handle<Value>::object);
  for (const auto& [name, value] : match.values) {
    if (value != nullptr) {
      found.values.emplace(name, Handle<Value>{model, value});
      found.types.emplace(name, declarable(facts.fact(value).type));
    }
  }
  return found;
}

std::vector<Pattern> make_patterns(const std::vector<PatternSpec>& specs, const ModelPtr& model) {
  std::vector<Pattern> patterns;
  for (const auto& [text, predicate, attributes] : specs) {
    for (Pattern& pattern : parse_patterns(text)) {
      if (predicate) {
        pattern.predicate = [call = *predicate, model](const Match& match, const Inference& facts) {
          return static_cast<bool>(nb::bool_(call_back(call, snapshot(match, facts, model))));
        };
      }
      if (attributes) {
        pattern.computed_attributes = [call = *attributes, model](const Match& match,
                                                                  const Inference& facts) {
          return to_attributes(
              nb::cast<PythonAttributes>(call_back(call, snapshot(match, facts, model))));
        };
      }
      patterns.push_back(std::move(pattern));
    }
  }
  return patterns;
}

std::vector<Match> search(HeldModel& model, const std::vector<Pattern>& patterns,
                          double tolerance) {
  if (model.dialect != Dialect::Onnx) {
    throw Error(ErrorCode::Unsupported, "is a TensorFlow model; convert it to ONNX first",
                model.origin.path());
  }
  const auto finish = [](HeldModel* searched) { searched->is_being_searched = false; };
  const std::unique_ptr<HeldModel, decltype(finish)> searching(&model);
  model.is_being_searched = true;
  return find_matches(model, patterns, {.tolerance = tolerance}).matches;
}

std::vector<FoundMatch> find(const ModelPtr& model, const std::vector<PatternSpec>& specs,
                             double tolerance) {
  const std::vector<Pattern> patterns = make_patterns(specs, model);
  const std::vector<Match> matches = search(*model, patterns, tolerance);
  Inference facts(*model);
  facts.run();
  std::vector<FoundMatch> found;
  for (const Match& match : matches) {
    found.push_back(snapshot(match, facts, model));
  }
  return found;
}

/// The number replaced, why others were skipped, and warnings.
std::tuple<uint64_t, std::vector<std::string>, std::vector<std::string>> replace(
    const ModelPtr& model, const std::vector<PatternSpec>& specs, double tolerance,
    const std::optional<std::string>& subgraph, bool with_fallback) {
  std::shared_ptr<const Function> body;
  if (subgraph) {
    std::vector<Function> functions = parse_onnx_functions(*subgraph);
    if (functions.size() != 1) {
      throw misuse("the replacement must be one function");
    }
    body = std::make_shared<Function>(std::move(functions.front()));
  }
  const std::vector<Pattern> patterns = make_patterns(specs, model);
  std::vector<Replacement> replacements;
  for (const Match& match : search(*model, patterns, tolerance)) {
    replacements.push_back(body ? as_subgraph(match, body)
                                : as_plugin(match, *model, with_fallback));
  }
  model->begin_edit();
  const ReplaceReport report = replace_regions(*model, replacements);
  model->settle();
  std::vector<std::string> skipped;
  std::ranges::transform(report.skipped, std::back_inserter(skipped),
                         &ReplaceReport::Skipped::reason);
  return {report.replaced, skipped, report.warnings};
}

}  // namespace

void bind_patterns(nb::module_& module) {
  nb::class_<FoundMatch>(module, "Match", "A place where a pattern fits.")
      .def_ro("name", &FoundMatch::name)
      .def_ro("inputs", &FoundMatch::inputs)
      .def_ro("outputs", &FoundMatch::outputs)
      .def_ro("nodes", &FoundMatch::nodes)
      .def_ro("values", &FoundMatch::values, "The model's values by their names in the pattern.")
      .def_prop_ro(
          "attributes", [](const FoundMatch& self) { return from_attributes(self.attributes); },
          nb::sig("def attributes(self) -> dict[str, typing.Any]"))
      .def(
          "dtype",
          [](const FoundMatch& self, const std::string& name) {
            return dtype_name(self.type_of(name));
          },
          "name"_a, "Of a value of the pattern, as inferred.")
      .def(
          "shape",
          [](const FoundMatch& self, const std::string& name) {
            return sizes_of(self.type_of(name));
          },
          "name"_a);
  module.def("check_patterns", [](const std::string& text) { parse_patterns(text); }, "text"_a);
  module.def("read_text", read_text_file, "path"_a);
  module.def("find", find, "model"_a, "patterns"_a, "tolerance"_a);
  module.def("replace", replace, "model"_a, "patterns"_a, "tolerance"_a, "subgraph"_a.none(),
             "fallback"_a);
}

}  // namespace graftwork::python
