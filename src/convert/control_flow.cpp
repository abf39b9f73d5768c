#include "convert/control_flow.h"

#include <algorithm>

#include "convert/counted_loop.h"
#include "convert/lists.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::convert {
namespace {

constexpr int64_t kFirstOpsetThatCopiesLists = 14;

tf::PartialShape known_shape(const Expr& x) { return tf::to_partial_shape(x.type()); }

/// libonnx infers a body anew, and keeps no shape of a loop's state.
Expr with_facts(const Expr& result, const ListInfoPtr& list, const tf::PartialShape& shape) {
  return shape && !list ? with_shape(result, *shape) : as_list(result, list);
}

Exprs as_body_outputs(Exprs results) {
  if (std::ranges::any_of(results, [](const Expr& result) {
        return !list_info(result) && !notes_of(result).is_plain();
      })) {
    throw unsupported("carries complex numbers or a table through a loop or a branch");
  }
  if (std::ranges::any_of(results, [](const Expr& result) {
        return list_info(result) && result.builder().opset() < kFirstOpsetThatCopiesLists;
      })) {
    throw unsupported(
        "carries a list through a loop or a branch, which needs opset 14; the option `opset` "
        "chooses it");
  }
  return results;
}

/// To ONNX's inference, and so to ONNX Runtime, a list leaves a loop with the element shape that it
/// entered with. It forgets that shape once the list has held elements of two ranks.
Expr without_element_shape(const Expr& list, DType dtype) {
  const Expr scalar = cast(list.scalar(0), dtype);
  const Expr mixed =
      op("SequenceInsert", {op("SequenceInsert", {list, scalar}), as_vector(scalar)});
  return op("SequenceErase", {op("SequenceErase", {mixed})});
}

void merge_lists(ListInfo& into, const ListInfo& other) {
  if (other.written) {
    into.written = into.written ? common_shape(*into.written, *other.written) : other.written;
  }
  into.declared = common_shape(into.declared, other.declared);
  into.has_placeholders = into.has_placeholders || other.has_placeholders;
}

/// A loop's body is made for shapes that hold in every step. Those are found by trying: what a step
/// changes is not fixed.
class LoopMaker {
 public:
  /// Takes the index and the state, and gives whether to go on, the state, and what is to be
  /// stacked.
  using Step = std::function<Exprs(const Expr&, const Exprs&)>;

  LoopMaker(TensorFlowBuilder& builder, const Exprs& initial)
      : builder_(&builder), initial_(as_body_outputs(initial)) {
    std::ranges::transform(initial, std::back_inserter(shapes_), known_shape);
  }

  Graph* settle_body(const Step& step) {
    Graph* body = make_body(step);
    while (!is_fixed_point_) {
      body->erase_contents();
      body = make_body(step);
    }
    return body;
  }

  Exprs make(const Expr& count, const Expr& condition, Graph* body) {
    Exprs inputs = {count, condition};
    inputs.insert(inputs.end(), initial_.begin(), initial_.end());
    Exprs results = builder_->add({.type = "Loop"}, inputs, {{"body", body}},
                                  initial_.size() + stacked_.size());
    for (size_t index = 0; index < results.size(); ++index) {
      const bool is_state = index < initial_.size();
      const ListInfoPtr list = is_state ? list_info(initial_[index]) : nullptr;
      if (list && !is_fixed(list->declared)) {
        results[index] = without_element_shape(results[index], list->dtype);
      }
      results[index] = with_facts(results[index], list,
                                  is_state ? shapes_[index] : stacked_[index - initial_.size()]);
    }
    return results;
  }

 private:
  Graph* make_body(const Step& step) {
    std::vector<ValueType> types = {ValueType::tensor(DType::Int64, {}),
                                    ValueType::tensor(DType::Bool, {})};
    for (size_t index = 0; index < initial_.size(); ++index) {
      const Expr& start = initial_[index];
      const ListInfoPtr list = list_info(start);
      types.push_back(list ? builder_->sequence_type(list->dtype)
                           : tf::to_value_type(tf::from_dtype(start.dtype()), shapes_[index]));
    }
    return builder_->body(types, [&](const Exprs& inputs) {
      const Exprs state(inputs.begin() + 2, inputs.end());
      std::vector<ListInfo> lists_before;
      for (size_t index = 0; index < state.size(); ++index) {
        const ListInfoPtr list = list_info(initial_[index]);
        as_list(state[index], list);
        lists_before.push_back(list ? *list : ListInfo());
      }
      Exprs results = as_body_outputs(step(inputs.front(), state));
      learn_from(results, lists_before);
      return results;
    });
  }

  void learn_from(const Exprs& results, const std::vector<ListInfo>& lists_before) {
    is_fixed_point_ = true;
    for (size_t index = 0; index < initial_.size(); ++index) {
      const Expr& next = results.at(index + 1);
      if (const ListInfoPtr list = list_info(initial_[index]); list && list_info(next)) {
        merge_lists(*list, *list_info(next));
        const ListInfo& before = lists_before[index];
        // A read before the list's first write took nothing for granted.
        is_fixed_point_ = is_fixed_point_ && (!before.written || before.written == list->written) &&
                          before.declared == list->declared;
        continue;
      }
      const tf::PartialShape common = common_shape(shapes_[index], known_shape(next));
      is_fixed_point_ = is_fixed_point_ && common == shapes_[index];
      shapes_[index] = common;
    }
    stacked_.clear();
    for (size_t index = initial_.size() + 1; index < results.size(); ++index) {
      tf::PartialShape shape = known_shape(results[index]);
      if (shape) {
        shape->insert(shape->begin(), -1);
      }
      stacked_.push_back(shape);
    }
  }

  TensorFlowBuilder* builder_;
  Exprs initial_;
  std::vector<tf::PartialShape> shapes_;
  std::vector<tf::PartialShape> stacked_;
  bool is_fixed_point_ = false;
};

Exprs led_by(const Expr& first, Exprs rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// The same loop, with each of the chosen lists carried as the tensor of its elements.
Exprs carrying_tensors(const Exprs& initial, const std::function<Expr(const Exprs&)>& condition,
                       const Builder::BuildBody& step, const std::vector<bool>& is_stacked,
                       const std::vector<size_t>& chosen) {
  const auto as_tensors = [&](Exprs state) {
    std::ranges::for_each(chosen, [&](size_t index) { state[index] = stack(state[index]); });
    return state;
  };
  const auto as_lists = [&](Exprs state) {
    for (const size_t index : chosen) {
      state[index] = unstack(state[index], list_info(initial[index]));
    }
    return state;
  };
  return as_lists(make_while(
      as_tensors(initial), [&](const Exprs& state) { return condition(as_lists(state)); },
      [&](const Exprs& state) { return as_tensors(step(as_lists(state))); }, is_stacked));
}

}  // namespace

tf::PartialShape common_shape(const tf::PartialShape& left, const tf::PartialShape& right) {
  if (!left || !right || left->size() != right->size()) {
    return std::nullopt;
  }
  Shape shape = *left;
  std::ranges::transform(shape, *right, shape.begin(),
                         [](int64_t x, int64_t y) { return x == y ? x : -1; });
  return shape;
}

Expr as_condition(const Expr& x) {
  if (x.dtype() == DType::Bool && !x.has_rank()) {
    return as_scalar(x);
  }
  return x.rank() == 0 ? cast(x, DType::Bool) : op("Size", {x}) > 0;
}

bool is_fixed(const tf::PartialShape& shape) {
  return shape && std::ranges::count(*shape, -1) == 0;
}

Exprs make_if(const Expr& condition, const BranchMaker& then, const BranchMaker& otherwise) {
  if (condition.constant()) {
    return condition.number() != 0 ? then() : otherwise();
  }
  Builder& builder = condition.builder();
  Exprs first;
  Exprs second;
  std::vector<tf::PartialShape> shapes;
  Graph* const then_branch =
      builder.body({}, [&](const Exprs& /*none*/) { return first = as_body_outputs(then()); });
  Graph* const else_branch = builder.body(
      {}, [&](const Exprs& /*none*/) { return second = as_body_outputs(otherwise()); });
  for (size_t index = 0; index < first.size(); ++index) {
    shapes.push_back(common_shape(known_shape(first[index]), known_shape(second.at(index))));
    if (list_info(first[index]) && list_info(second[index])) {
      merge_lists(*list_info(first[index]), *list_info(second[index]));
    }
  }
  Exprs results = ops("If", first.size(), {condition},
                      {{"then_branch", then_branch}, {"else_branch", else_branch}});
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = with_facts(results[index], list_info(first[index]), shapes[index]);
  }
  return results;
}

Exprs make_while(const Exprs& initial, const std::function<Expr(const Exprs&)>& condition,
                 const Builder::BuildBody& step, const std::vector<bool>& is_stacked) {
  if (initial.empty()) {
    return {};
  }
  LoopMaker maker(builder_of(initial.front()), initial);
  LoopStep sample;
  Graph* const body = maker.settle_body([&](const Expr& /*index*/, const Exprs& state) {
    sample = {state, step(state)};
    sample.goes_on = condition(sample.next);
    return led_by(sample.goes_on, sample.next);
  });
  const std::optional<CountedLoop> loop = find_counted_loop(initial, sample, is_stacked);
  std::vector<size_t> tensor_lists;
  for (size_t index = 0; index < initial.size(); ++index) {
    if (is_one_tensor(initial[index]) &&
        (!loop || loop->roles[index] == CountedLoop::Role::Carried)) {
      tensor_lists.push_back(index);
    }
  }
  if (!tensor_lists.empty()) {
    body->erase_contents();
    return carrying_tensors(initial, condition, step, is_stacked, tensor_lists);
  }
  if (loop) {
    const std::optional<Exprs> layer = as_recurrent_layer(*loop, sample);
    body->erase_contents();
    return complete_results(*loop, layer ? *layer : run_counted_loop(*loop, step));
  }
  return maker.make({}, condition(initial), body);
}

bool is_only_stacked(const Value& list) {
  return std::ranges::all_of(list.uses(), [](const Use& use) {
    return use.node->op.type == "Identity"
               ? is_only_stacked(*use.node->output(0))
               : tf::is_any_of(*use.node, {"TensorListStack", "TensorListLength",
                                           "TensorArrayGatherV3", "TensorArraySizeV3"});
  });
}

Exprs make_for(const Expr& count, const Exprs& initial,
               const std::function<Exprs(const Expr& index, const Exprs& state)>& step) {
  const Expr yes = cast(count.scalar(1), DType::Bool);
  const auto body = [&](const Expr& index, const Exprs& state) {
    return led_by(yes, step(index, state));
  };
  const Expr steps = as_scalar(as_int64(count));
  LoopMaker maker(builder_of(count), initial);
  return maker.make(steps, yes, maker.settle_body(body));
}

}  // namespace graftwork::convert
