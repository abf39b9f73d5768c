#include "graftwork/debug/lint.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "debug/trace.h"
#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/copy.h"
#include "graftwork/runtime/load_check.h"
#include "graftwork/runtime/runner.h"
#include "internal/graph/dependence.h"

namespace graftwork {
namespace {

constexpr int64_t kUsualImageSize = 224;

bool mentions(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

/// Another runtime may have it.
bool is_about_a_custom_operator(const std::string& fault) {
  return mentions(fault, "is not a registered function/op") ||
         mentions(fault, "No opset import for domain");
}

class Linter {
 public:
  using Source = LintEntry::Source;

  Linter(const Model& model, const LintOptions& options)
      : model_(copy_model(model)), options_(&options) {
    for (const Node& node : model_.graph->nodes()) {
      names_.emplace(&node, node.name().empty()
                                ? fmt::format("polygraphy_unnamed_node_{}", names_.size())
                                : node.name());
    }
  }

  LintReport run() && {
    if (model_.graph->node_count() == 0) {
      add(false, Source::Loader, "the model has no nodes");
    }
    find_namesakes();
    const std::string complaint = ask_checker();
    try {
      sort_nodes(model_);
    } catch (const Error& error) {
      add(true, Source::Checker, without_file(error));
      return std::move(report_);
    }
    // The runtime finds the fault of a node too, and all of them.
    const bool is_of_a_node =
        mentions(complaint, "Bad node spec") || mentions(complaint, "InferenceError");
    if (!complaint.empty() && !is_of_a_node) {
      add(true, Source::Checker, complaint);
    }
    const size_t earlier = report_.entries.size();
    const auto is_no_tensor = [](const Value* input) { return !input->type.other.empty(); };
    if (count_stripped(model_) != 0 || std::ranges::any_of(model_.graph->inputs(), is_no_tensor)) {
      add(false, Source::Runtime, "it was not run, as it is stripped or takes other than tensors");
    } else {
      ask_runtime();
    }
    if (is_of_a_node && report_.entries.size() == earlier) {
      add(false, Source::Checker, complaint);
    }
    find_unused();
    return std::move(report_);
  }

 private:
  static std::string without_file(const Error& error) {
    return error.subject().empty() ? error.cause() : error.subject() + ": " + error.cause();
  }

  void add(bool is_error, Source source, std::string message, const Node* node = nullptr) {
    LintEntry entry = {is_error, source, std::move(message)};
    if (node != nullptr) {
      entry.node = names_.at(node);
      entry.op = format_operator(node->op);
      if (is_error && failing_.insert(entry.node).second) {
        report_.failing.push_back(entry.node);
      }
    }
    report_.entries.push_back(std::move(entry));
  }

  void note_passing(const Node& node) {
    if (!failing_.contains(names_.at(&node))) {
      report_.passing.push_back(names_.at(&node));
    }
  }

  void find_namesakes() {
    std::unordered_map<std::string_view, size_t> counts;
    for (const Node& node : model_.graph->nodes()) {
      if (!node.name().empty() && ++counts[node.name()] == 2) {
        add(true, Source::Graph, "another node has the same name", &node);
      }
    }
  }

  std::string ask_checker() const {
    try {
      check_onnx(model_);
      return {};
    } catch (const Error& error) {
      return without_file(error);
    }
  }

  /// What a default session has against the whole model.
  std::string run_whole(const Sample& inputs) const {
    try {
      load_as_written(model_, options_->runtime);  // A runner would emulate what it lacks.
      Runner(model_, {.runtime = options_->runtime, .default_session = true}).run(inputs);
      return {};
    } catch (const Error& error) {
      return without_file(error);
    }
  }

  /// An image of one pixel is too small for most convolutions. A batch of one must do.
  bool runs_at_larger_sizes(InputOptions wanted, const Sample& smallest) const {
    wanted.free_sizes.spatial = wanted.free_sizes.other = kUsualImageSize;
    const Sample larger = make_inputs(model_, wanted).samples.front();
    const auto shape = [](const NamedTensor& named) { return named.tensor.shape(); };
    return !std::ranges::equal(larger, smallest, {}, shape, shape) && run_whole(larger).empty();
  }

  void ask_runtime() {
    InputOptions wanted = options_->inputs;
    wanted.iterations = 1;
    const Sample inputs = make_inputs(model_, wanted).samples.front();
    std::string fault = run_whole(inputs);
    if (!fault.empty() && runs_at_larger_sizes(wanted, inputs)) {
      add(false, Source::Runtime,
          "the model runs with larger free sizes, but not with 1. " + std::exchange(fault, {}));
    }
    std::optional<debug::Trace> trace;
    if (!fault.empty()) {
      trace.emplace(model_, inputs, options_->runtime);
    }
    size_t place = 0;
    for (const Node& node : model_.graph->nodes()) {
      const bool is_faulty = trace && trace->faults().contains(place);
      const std::string cause = trace && is_faulty ? trace->faults().at(place) : "";
      if (is_faulty) {
        add(!is_about_a_custom_operator(cause), Source::Runtime, cause, &node);
      }
      if (!trace || trace->has_run(place) || is_faulty) {
        note_passing(node);
      }
      ++place;
    }
    if (trace && trace->faults().empty() && report_.failing.empty()) {
      add(true, Source::Runtime, fault);
    }
  }

  void find_unused() {
    const Graph& graph = *model_.graph;
    const std::unordered_set<const Node*> needed = nodes_behind(graph.outputs());
    const auto is_needed = [&](const Use& use) {
      return use.node == &graph.results() || needed.contains(enclosing_node(use.node, graph));
    };
    for (const Value* const value : graph.values()) {
      if (value->producer() == nullptr && std::ranges::none_of(value->uses(), is_needed)) {
        const char* const kind = value->initializer() != nullptr ? "initializer" : "input";
        add(false, Source::Graph, "no output depends on the " + describe(kind, value->name()));
      }
    }
    for (const Node& node : graph.nodes()) {
      if (!needed.contains(&node)) {
        add(false, Source::Graph, "no output depends on it", &node);
      }
    }
  }

  Model model_;
  const LintOptions* options_;
  std::unordered_map<const Node*, std::string> names_;
  std::unordered_set<std::string> failing_;
  LintReport report_;
};

}  // namespace

LintReport lint(const Model& model, const LintOptions& options) {
  return Linter(model, options).run();
}

}  // namespace graftwork
