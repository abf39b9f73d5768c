// Running the model. cut.cpp has the rest of the class.

#include "debug/trace.h"

#include <algorithm>
#include <numeric>

#include "graftwork/graph/copy.h"
#include "graftwork/runtime/runner.h"
#include "graftwork/tensor/measure.h"
#include "internal/analysis/shapes.h"
#include "internal/tensor/cast.h"

namespace graftwork::debug {
namespace {

// A group costs a process, and memory for all that its nodes compute.
constexpr size_t kFewestInAGroup = 32;
constexpr size_t kMostGroups = 256;

}  // namespace

uint64_t count_invalid(const Tensor& tensor, bool counts_infinity) {
  const Statistics values = summarize_tensor(tensor);
  return values.nans + (counts_infinity ? values.infinities : 0);
}

Trace::Trace(const Model& model, const Sample& inputs, const RuntimeOptions& runtime,
             std::optional<double> timeout_seconds)
    : model_(copy_model(model)), timeout_seconds_(timeout_seconds) {
  sort_nodes(model_);
  facts_ = infer_shapes(model_);
  for (const Node& node : model_.graph->nodes()) {
    places_.emplace(&node, nodes_.size());
    nodes_.push_back(&node);
  }
  for (const auto& [name, tensor] : inputs) {
    if (const Value* const input = model_.graph->find_value(name);
        input != nullptr && input->is_input()) {
      tensors_.emplace(input, tensor);
    }
  }
  classify_values();
  load_runtime(runtime);  // Its absence is no node's fault.

  has_run_.resize(nodes_.size());
  Places all(nodes_.size());
  std::iota(all.begin(), all.end(), 0);
  const size_t length = std::max(kFewestInAGroup, all.size() / kMostGroups);
  for (size_t start = 0; start < all.size(); start += length) {
    run_group(std::span(all).subspan(start, std::min(length, all.size() - start)), runtime);
  }
  is_running_ = false;
}

void Trace::classify_values() {
  for (const Value* const input : model_.graph->inputs()) {
    if (input->initializer() == nullptr || tensors_.contains(input)) {
      from_inputs_.insert(input);
      from_contents_.insert(input);
    }
  }
  for (const Node* const node : nodes_) {
    const std::vector<Value*> read = values_read_by(*node);
    const auto pass_on = [&](std::unordered_set<const Value*>& values) {
      if (std::ranges::any_of(read, [&](const Value* value) { return values.contains(value); })) {
        values.insert(node->outputs().begin(), node->outputs().end());
      }
    };
    pass_on(from_inputs_);
    if (!node->is("Shape") && !node->is("Size")) {
      pass_on(from_contents_);
    }
  }
}

/// Those that follow no failed node.
Places Trace::runnable(std::span<const size_t> group) const {
  Places places;
  const auto is_ready = [&](const Value* value) {
    if (value->producer() == nullptr) {
      return !value->is_input() || value->initializer() != nullptr || tensors_.contains(value) ||
             !value->type.other.empty();
    }
    const size_t producer = place_of(*value->producer());
    return has_run_[producer] || std::ranges::binary_search(places, producer);
  };
  for (const size_t place : group) {
    if (std::ranges::all_of(values_read_by(*nodes_[place]), is_ready)) {
      places.push_back(place);
    }
  }
  return places;
}

void Trace::run_group(std::span<const size_t> group, const RuntimeOptions& runtime) {
  const Places places = runnable(group);
  Places computing = places;
  std::erase_if(computing, [&](size_t place) { return makes_weights(place); });
  try {
    Sample results;
    if (!computing.empty()) {
      Part part = cut(completed(computing, {}), {});
      Graph& graph = *part.model.graph;
      graph.clear_outputs();
      for (const size_t place : computing) {
        for (const Value* const output : nodes_[place]->outputs()) {
          if (output != nullptr) {
            graph.add_output(*graph.find_value(output->name()), {});
          }
        }
      }
      results =
          Runner(part.model,
                 {.runtime = runtime, .unoptimized = true, .timeout_seconds = timeout_seconds_})
              .run(part.inputs)
              .outputs;
    }
    keep_results(places, results);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io) {
      throw;
    }
    if (places.size() == 1) {
      faults_.emplace(places.front(), error.cause());
      return;
    }
    run_group(std::span(places).first(places.size() / 2), runtime);
    run_group(std::span(places).subspan(places.size() / 2), runtime);
  }
}

void Trace::keep_results(const Places& places, const Sample& results) {
  for (const auto& [name, tensor] : results) {
    const Value* const value = model_.graph->find_value(name);
    if (value != nullptr && facts_->fact(value).type.other.empty()) {
      tensors_.emplace(value, store_.keep(tensor));
    }
  }
  for (const size_t place : places) {
    has_run_[place] = true;
  }
}

const Tensor* Trace::tensor_of(const Value& value) const {
  const auto found = tensors_.find(&value);
  return found != tensors_.end() ? &found->second : nullptr;
}

void Trace::adopt_tensors(const Trace& other) {
  for (const Value* const value : from_contents_) {
    const Tensor* const own = value != nullptr ? tensor_of(*value) : nullptr;
    if (own == nullptr || value->is_input()) {
      continue;
    }
    const Value* const namesake = other.model_.graph->find_value(value->name());
    const Tensor* const theirs = namesake != nullptr ? other.tensor_of(*namesake) : nullptr;
    if (theirs != nullptr && theirs->shape() == own->shape() &&
        can_cast(theirs->dtype(), own->dtype())) {
      tensors_[value] = cast_tensor(*theirs, own->dtype());
    } else {
      tensors_.erase(value);
    }
  }
}

}  // namespace graftwork::debug
