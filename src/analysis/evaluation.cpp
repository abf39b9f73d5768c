#include "internal/analysis/evaluation.h"

#include <algorithm>

#include "analysis/lazy_operators.h"
#include "analysis/node_runner.h"
#include "analysis/operand_sizes.h"
#include "analysis/runtime_quirks.h"
#include "analysis/shape_arithmetic.h"
#include "analysis/size_formulas.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/tensor/cast.h"

namespace graftwork {
namespace {

using namespace analysis;

// A smaller result is computed at once, which costs less than reading it through its sources.
constexpr uint64_t kSmallestLazyResult = 1024;

// A read recurses through the lazy steps behind it, so a longer chain is cut by storing a result.
constexpr int kLongestLazyChain = 12;

// A Loop's operands, and its body's inputs, start with a count and a condition.
constexpr size_t kFirstCarried = 2;

bool is_number(const Dimension& element) { return element.size.has_value(); }

Tensor tensor_of(const std::vector<Dimension>& elements, const Shape& shape) {
  std::vector<int64_t> numbers;
  for (const Dimension& element : elements) {
    numbers.push_back(element.size.value_or(0));
  }
  return reshape_tensor(Tensor::from_integers(numbers), shape);
}

}  // namespace

Evaluation::Evaluation(const Model& model, const EvaluationOptions& options)
    : Inference(model, options.trusts_names),
      options_(options),
      budget_(options.is_trial ? WorkBudget() : WorkBudget(model)),
      algebra_(std::make_unique<SizeAlgebra>(
          [this](const std::string& name) { return new_symbol(name); })),
      runner_(options.runtime ? std::make_unique<NodeRunner>(model, *options.runtime) : nullptr) {
  if (!options.starts_empty) {
    run();
  }
}

Evaluation::~Evaluation() = default;

const Graph* Evaluation::taken_branch(const Node& node) const {
  const std::optional<Tensor>& condition = fact(node.input(0)).constant;
  if (!node.is("If") || !condition || condition->dtype() != DType::Bool ||
      condition->element_count() != 1) {
    return nullptr;
  }
  const bool holds = condition->leading_numbers(1).front() != 0;
  const Graph* const branch =
      node.attribute_or<Graph*>(holds ? "then_branch" : "else_branch", nullptr);
  const bool fits = branch != nullptr && branch->inputs().empty() &&
                    branch->outputs().size() == node.outputs().size();
  return fits ? branch : nullptr;
}

bool Evaluation::may_run(const Node& node) const {
  for (const Graph* graph = &node.graph(); graph->owner() != nullptr; graph = graph->parent()) {
    const Graph* const taken = taken_branch(*graph->owner());
    if (taken != nullptr && taken != graph) {
      return false;
    }
  }
  return true;
}

std::string Evaluation::obstacle(const Node& node) const {
  const auto found = obstacles_.find(&node);
  return found == obstacles_.end() ? "" : found->second;
}

std::string Evaluation::runtime_failure() const { return runner_ ? runner_->load_failure() : ""; }

void Evaluation::refine(const Node& node) {
  if (const Graph* const branch = taken_branch(node)) {
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      if (node.output(slot) != nullptr) {
        fact_to_refine(*node.output(slot)) = Fact(fact(branch->outputs()[slot]));
      }
    }
    return;
  }
  if (node.is("Loop")) {
    refine_loop(node);
  }
  const bool is_standard = is_default_domain(node.op.domain) && node.output(0) != nullptr &&
                           Schema::find(node, current_opsets());
  if (is_standard) {
    refine_shapes(node);
  }
  if (is_standard && (evaluate_lazily(node) || evaluate_shape_arithmetic(node))) {
    return;
  }
  const auto is_constant = [&](const Value* value) {
    return value == nullptr || fact(value).constant.has_value();
  };
  if (runner_ && !is_inside_call() && std::ranges::all_of(node.inputs(), is_constant) &&
      std::ranges::all_of(values_read_by(node), is_constant)) {
    evaluate_on_runtime(node);
  }
}

void Evaluation::refine_inputs(const Graph& graph) {
  const Node* const loop = graph.owner();
  if (!options_.first_iteration_only || loop == nullptr || !loop->is("Loop")) {
    return;
  }
  for (size_t slot = kFirstCarried; slot < graph.inputs().size(); ++slot) {
    fact_to_refine(*graph.inputs()[slot]).type.shape = fact(loop->input(slot)).type.shape;
  }
}

void Evaluation::refine_loop(const Node& loop) {
  const Graph* const body = loop.attribute_or<Graph*>("body", nullptr);
  for (size_t slot = 0; body != nullptr && slot < loop.outputs().size(); ++slot) {
    if (loop.output(slot) == nullptr) {
      continue;
    }
    auto& shape = fact_to_refine(*loop.output(slot)).type.shape;
    const Value* const initial = loop.input(kFirstCarried + slot);
    if (initial == nullptr && options_.allows_zero_trip_loops) {
      shape.reset();
    } else if (options_.first_iteration_only &&
               are_equal(fact(initial).type.shape,
                         fact(body->results().input(1 + slot)).type.shape)) {
      shape = fact(initial).type.shape;
    }
  }
}

void Evaluation::refine_shapes(const Node& node) {
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    const Value* const output = node.output(slot);
    if (output == nullptr || options_.is_trial) {
      continue;
    }
    auto& shape = fact_to_refine(*output).type.shape;
    if (rank_is_disputed(node, *this)) {
      shape.reset();
    }
    // Before opset 11, libonnx keeps the name of an axis that is sliced.
    for (size_t axis = 0; shape && node.is("Slice") && axis < shape->size(); ++axis) {
      (*shape)[axis] = (*shape)[axis].is_fixed() ? (*shape)[axis] : new_symbol();
    }
    if (shape) {
      apply_size_formulas(node, slot, *this, *algebra_, *shape);
    }
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      if (size_is_disputed(node, axis, (*shape)[axis], *this)) {
        (*shape)[axis] = new_symbol();
      }
    }
  }
  ValueType& result = fact_to_refine(*node.output(0)).type;
  if (node.is("Reshape")) {
    refine_reshape(node, *this, !options_.trusts_names, *algebra_, result);
  }
  // Those who build graphs check the other operators themselves, in their own terms.
  if (options_.trusts_names && !node.is("Reshape")) {
    return;
  }
  if (std::string conflict = find_size_conflict(node, *this); !conflict.empty()) {
    add_failure(node, std::move(conflict));
  }
}

bool Evaluation::evaluate_lazily(const Node& node) {
  const std::vector<Tensor> results = apply_lazily(node, *this, store_, budget_);
  const auto is_too_deep = [](const Tensor& result) {
    return lazy_depth(result) > kLongestLazyChain;
  };
  const auto can_be_had = [&](const Tensor& result) {
    return !is_too_deep(result) || (result.byte_size() <= kLargestEvaluation &&
                                    budget_.spend(static_cast<double>(result.byte_size())));
  };
  if (results.empty() || !std::ranges::all_of(results, can_be_had)) {
    return false;
  }
  const std::optional<Tensor>& input = fact(node.input(0)).constant;
  const bool adds_a_step = !input || input->source() != results.front().source();
  for (size_t slot = 0; slot < results.size(); ++slot) {
    if (const Value* const output = node.output(slot)) {
      const Tensor& result = results[slot];
      const bool is_stored =
          is_too_deep(result) || (adds_a_step && result.byte_size() < kSmallestLazyResult);
      set_constant(*output, is_stored ? store_.keep(result) : result);
    }
  }
  return true;
}

bool Evaluation::evaluate_shape_arithmetic(const Node& node) {
  if (!options_.reads_shapes && !fact(node.input(0)).constant &&
      (node.is("Shape") || node.is("Size"))) {
    return false;
  }
  Fact& result = fact_to_refine(*node.output(0));
  const std::optional<Shape> shape = result.type.fixed_shape();
  if (!shape || !is_list_of_integers(result.type)) {
    return false;
  }
  std::optional<std::vector<Dimension>> elements = compute_elements(node, *this, *algebra_);
  if (!elements || elements->size() != count_elements(*shape)) {
    return false;
  }
  if (!std::ranges::all_of(*elements, is_number)) {
    result.elements = std::move(elements);
    return false;
  }
  const Tensor tensor = cast_tensor(tensor_of(*elements, *shape), result.type.dtype);
  set_constant(*node.output(0), store_.keep(tensor));
  return true;
}

void Evaluation::evaluate_on_runtime(const Node& node) {
  const NodeRunner::Outcome outcome = runner_->run(node, *this, budget_);
  if (!outcome.obstacle.empty()) {
    obstacles_[&node] = outcome.obstacle;
  }
  for (const auto& [output, tensor] : outcome.results) {
    set_constant(*output, store_.keep(tensor));
  }
}

}  // namespace graftwork
