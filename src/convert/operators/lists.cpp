#include "convert/lists.h"

#include <algorithm>

#include "convert/control_flow.h"
#include "convert/rules.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/target/kernels.h"

// A TensorList is an ONNX sequence, and so is the flow of a TensorArray, whose handle is not
// needed. An element that has not been written is zeros. If its shape is not known, a
// scalar stands in for it.
namespace graftwork::convert {
namespace {

/// ONNX has no sequences of bfloat16.
DType held_as(DType dtype) { return dtype == DType::BFloat16 ? DType::Float32 : dtype; }

ListInfoPtr info_of(const Expr& list) {
  ListInfoPtr info = list_info(list);
  if (!info) {
    throw unsupported("is given something that is not a list");
  }
  return info;
}

tf::PartialShape shape_in(const Expr& sizes) {
  if (sizes.rank() == 0 || !sizes.size(0)) {
    return std::nullopt;
  }
  Shape shape;
  for (int64_t axis = 0; axis < sizes.fixed_size(0); ++axis) {
    shape.push_back(sizes.element(axis).value_or(-1));
  }
  return shape;
}

/// TensorFlow takes every element to have the shape of those that were written, or fails.
tf::PartialShape element_shape(const ListInfo& info) {
  tf::PartialShape shape = info.written.value_or(info.declared);
  if (!shape || (info.declared && info.declared->size() != shape->size())) {
    return info.declared;
  }
  for (size_t axis = 0; info.declared && axis < shape->size(); ++axis) {
    shape->at(axis) = std::max(shape->at(axis), info.declared->at(axis));
  }
  return shape;
}

void note_write(ListInfo& info, const tf::PartialShape& shape) {
  info.written = info.written ? common_shape(*info.written, shape) : shape;
}

tf::PartialShape shape_of_rows(const Expr& rows) {
  tf::PartialShape shape = tf::to_partial_shape(rows.type());
  return shape && !shape->empty() ? tf::PartialShape(Shape(shape->begin() + 1, shape->end()))
                                  : std::nullopt;
}

/// `sizes` may hold -1, or be a scalar for an unknown rank.
Expr blank_element(ListInfo& info, const Expr& sizes) {
  Expr zero = cast(sizes.scalar(0), info.dtype);
  info.has_placeholders = !sizes.constant() || !is_fixed(info.declared);
  if (sizes.rank() == 0 || (sizes.constant() && info.has_placeholders)) {
    return zero;
  }
  return expand(zero, where(as_int64(sizes) < 0, 1, as_int64(sizes)));
}

Expr append(const Expr& list, const Expr& item) {
  return as_list(op("SequenceInsert", {list, item}), info_of(list));
}

Expr empty_sequence(Builder& builder, const ListInfoPtr& info) {
  const Attributes type = {{"dtype", static_cast<int64_t>(info->dtype)}};
  return as_list(builder.add({.type = "SequenceEmpty"}, {}, type).front(), info);
}

Expr split_rows(const Expr& rows, const ListInfoPtr& info) {
  if (has_kernel("SplitToSequence", rows.builder().opset(), "T", rows.dtype())) {
    return as_list(op("SplitToSequence", {rows}, {{"keepdims", 0}}), info);
  }
  const auto step = [&](const Expr& index, const Exprs& state) {
    return Exprs{append(state[0], gather(rows, index))};
  };
  return make_for(size_of(rows, 0), {empty_sequence(rows.builder(), info)}, step).front();
}

Expr reserve(const ListInfoPtr& info, const Expr& sizes, const Expr& count) {
  const Expr blank = blank_element(*info, sizes);
  const Expr rows = expand(blank, concat({as_vector(as_int64(count)), shape_of(blank)}));
  const Expr list = info->has_placeholders ? split_rows(rows, info) : unstack(rows, info);
  notes_of(list).blank_count = count;
  return list;
}

Expr length_of(const Expr& list) {
  const Expr& rows = notes_of(list).rows;
  return rows.is_given() ? as_scalar(size_of(rows, 0)) : op("SequenceLength", {list});
}

Expr noting_write(ListWrite write, const std::function<Expr()>& make) {
  const size_t uses = write.list.value()->uses().size();
  const Expr result = make();
  write.uses = write.list.value()->uses().size() - uses;
  notes_of(result).write = write;
  return result;
}

Expr lengthened(const Expr& list, const Expr& count) {
  ListInfo& info = *info_of(list);
  const Expr blank =
      blank_element(info, info.declared ? list.ints(*info.declared) : list.scalar(-1));
  return make_for(maximum(count - length_of(list), 0), {list},
                  [&](const Expr& /*index*/, const Exprs& state) {
                    return Exprs{append(state[0], blank)};
                  })
      .front();
}

Expr write(const Expr& list, const Expr& given_index, const Expr& item, bool grows) {
  note_write(*info_of(list), tf::to_partial_shape(item.type()));
  return noting_write({list, given_index, item}, [&] {
    const Expr index = as_int64(given_index);
    if (!grows && is_one_tensor(list)) {
      const Expr row = unsqueeze(with_shape(item, info_of(list)->declared.value_or(Shape())), {0});
      return unstack(op("ScatterND", {stack(list), reshape(index, {1, 1}), row}), info_of(list));
    }
    const Expr longer =
        op("SequenceInsert", {grows ? lengthened(list, index + 1) : list, item, index});
    return as_list(op("SequenceErase", {longer, index + 1}), info_of(list));
  });
}

/// The list and one more element, of zeros with size 1 on each axis that is not known.
Expr with_spare(const Expr& list) {
  Shape sizes = element_shape(*info_of(list)).value_or(Shape());
  std::ranges::replace(sizes, -1, 1);
  return append(list, expand(cast(list.scalar(0), info_of(list)->dtype), list.ints(sizes)));
}

/// The shape of an element that was written. It has no fewer axes and no smaller sizes than a blank
/// one, unless it is empty.
Expr written_shape(const Expr& given) {
  const Expr list = with_spare(given);
  const Exprs scores = make_for(length_of(list), {}, [&](const Expr& index, const Exprs& /*none*/) {
    const Expr item = op("SequenceAt", {list, index});
    const Expr size = op("Size", {item});
    return Exprs{where(equal(size, 0), INT32_MAX, size + op("Size", {shape_of(item)}))};
  });
  return shape_of(op("SequenceAt", {list, op("ArgMax", {scores.front()}, {{"keepdims", 0}})}));
}

Expr read(const Expr& list, const Expr& index) {
  if (const Expr& rows = notes_of(list).rows; rows.is_given()) {
    return gather(rows, index);
  }
  const ListInfo& info = *info_of(list);
  const tf::PartialShape shape = element_shape(info);
  Expr item = op("SequenceAt", {list, index});
  if (shape && !shape->empty() && info.has_placeholders) {
    const auto filled = [&] { return Exprs{expand(item, written_shape(list))}; };
    item = make_if(equal(op("Size", {shape_of(item)}), 0), filled, [&] {
             return Exprs{item};
           }).front();
  }
  return shape ? with_shape(item, *shape) : item;
}

Expr with_rows(const Expr& rows, const ListInfo& info) {
  tf::PartialShape shape = element_shape(info);
  if (!shape) {
    return rows;
  }
  shape->insert(shape->begin(), -1);
  return with_shape(rows, *shape);
}

Expr pick(const Expr& list, const Expr& indices) {
  if (const Expr& rows = notes_of(list).rows; rows.is_given()) {
    return gather(rows, indices);
  }
  const Expr sizes = written_shape(list);
  const Expr count = size_of(indices, 0);
  const Exprs results = make_for(count, {}, [&](const Expr& index, const Exprs& /*none*/) {
    return Exprs{expand(op("SequenceAt", {list, gather(indices, index)}), sizes)};
  });
  // A loop of no steps does not know the shape of its rows.
  return with_rows(reshape(results.front(), concat({count, sizes})), *info_of(list));
}

Expr scatter(const Expr& list, const Expr& indices, const Expr& rows, bool grows) {
  const Exprs results =
      make_for(size_of(indices, 0), {list}, [&](const Expr& index, const Exprs& state) {
        return Exprs{write(state[0], gather(indices, index), gather(rows, index), grows)};
      });
  return results.front();
}

Expr cut(const Expr& rows, const Expr& lengths, const ListInfoPtr& info) {
  tf::PartialShape shape = tf::to_partial_shape(rows.type());
  if (shape && !shape->empty()) {
    shape->front() = -1;
  }
  const ListInfoPtr own = std::make_shared<ListInfo>(
      ListInfo{.dtype = info->dtype, .written = shape, .grows = info->grows});
  return as_list(op("SplitToSequence", {rows, as_int64(lengths)}), own);
}

Results join(const Expr& list) {
  const Expr joined = op("ConcatFromSequence", {list}, {{"axis", 0}});
  const Exprs lengths =
      make_for(length_of(list), {}, [&](const Expr& index, const Exprs& /*none*/) {
        return Exprs{take(shape_of(op("SequenceAt", {list, index})), 0)};
      });
  tf::PartialShape shape = element_shape(*info_of(list));
  if (shape && !shape->empty()) {
    shape->front() = -1;
  }
  return Exprs{shape ? with_shape(joined, *shape) : joined, lengths.front()};
}

ListInfoPtr new_list(const Call& call, const Expr& sizes) {
  return std::make_shared<ListInfo>(
      ListInfo{held_as(call.dtype("element_dtype")), shape_in(sizes)});
}

Results empty_list(const Call& call) {
  const Expr list = empty_sequence(call.builder, new_list(call, call[0]));
  notes_of(list).blank_count = list.scalar(0);
  return list;
}

Results list_of_rows(const Call& call) {
  const ListInfoPtr info = new_list(call, call[1]);
  note_write(*info, shape_of_rows(call[0]));
  return unstack(call[0], info);
}

Results push(const Call& call) {
  note_write(*info_of(call[0]), tf::to_partial_shape(call[1].type()));
  return noting_write({call[0], {}, call[1]}, [&] { return append(call[0], call[1]); });
}

Results pop(const Call& call) {
  return Exprs{as_list(op("SequenceErase", {call[0]}), info_of(call[0])),
               read(call[0], call[0].scalar(-1))};
}

Results scatter_to_new_list(const Call& call) {
  const Expr count = call.inputs.size() > 3 ? maximum(call[3], 0) : call[1].like(0);
  return scatter(reserve(new_list(call, call[2]), call[2], count), call[1], call[0], true);
}

Results new_array(const Call& call) {
  const std::vector<tf::PartialShape> shapes = tf::shapes_in(call.node, "element_shape");
  const auto info =
      std::make_shared<ListInfo>(ListInfo{.dtype = held_as(call.dtype("dtype")),
                                          .declared = shapes.empty() ? std::nullopt : shapes[0],
                                          .grows = call.flag("dynamic_size")});
  const Expr sizes = info->declared ? call[0].ints(*info->declared) : call[0].scalar(-1);
  return Exprs(2, reserve(info, sizes, call[0]));  // Nothing reads the first, which is the handle.
}

/// `TensorArray.unstack` is written as a scatter to 0, 1, 2 and so on.
bool counts_up_to(const Call& call, const Value* count) {
  const auto is = [](const Value* value, int64_t wanted) {
    const std::optional<Tensor> tensor = tf::constant_value(value);
    return tensor && tensor->leading_integers(1) == Integers{wanted};
  };
  if (call[1].constant()) {
    const Integers indices = call[1].integers();
    return indices == axes_between(0, std::ssize(indices)) && is(count, std::ssize(indices));
  }
  const Node* const range = call.node.input(1)->producer();
  return range != nullptr && range->op.type == "Range" && is(range->input(0), 0) &&
         range->input(1) == count && is(range->input(2), 1);
}

Results scatter_to_array(const Call& call) {
  const Node* const maker = call.node.input(3)->producer();
  const bool fills_it =
      maker != nullptr && maker->op.type == "TensorArrayV3" && counts_up_to(call, maker->input(0));
  if (!fills_it) {
    return scatter(call[3], call[1], call[2], info_of(call[3])->grows);
  }
  const ListInfo& blank = *info_of(call[3]);
  return unstack(call[2],
                 std::make_shared<ListInfo>(ListInfo{blank.dtype, blank.declared,
                                                     shape_of_rows(call[2]), false, blank.grows}));
}

}  // namespace

Expr unstack(const Expr& rows, const ListInfoPtr& info) {
  const Expr list = split_rows(rows, info);
  notes_of(list).rows = rows;
  return list;
}

Expr stack(const Expr& list) {
  if (const Expr& rows = notes_of(list).rows; rows.is_given()) {
    return rows;
  }
  const ListInfo& info = *info_of(list);
  if (info.has_placeholders) {
    return pick(list, iota(length_of(list)));
  }
  const auto stacked = [](const Expr& items) {
    return op("ConcatFromSequence", {items}, {{"axis", 0}, {"new_axis", 1}});
  };
  const Exprs rows = make_if(
      length_of(list) > 0, [&] { return Exprs{stacked(list)}; },
      [&] { return Exprs{slice(stacked(with_spare(list)), 0, 0, 0)}; });
  return with_rows(rows.front(), info);
}

bool is_one_tensor(const Expr& list) {
  return notes_of(list).rows.is_given() && is_fixed(info_of(list)->declared) &&
         !info_of(list)->grows &&
         has_kernel("ScatterND", list.builder().opset(), "T", info_of(list)->dtype);
}

Family lists() {
  Family family = {
      "Tensor lists and arrays",
      {
          {"EmptyTensorList", empty_list},
          {"TensorArrayConcatV3", [](const Call& call) { return join(call[1]); }},
          {"TensorArrayGatherV3", [](const Call& call) { return pick(call[2], call[1]); }},
          {"TensorArrayReadV3", [](const Call& call) { return read(call[2], call[1]); }},
          {"TensorArrayScatterV3", scatter_to_array},
          {"TensorArraySizeV3", [](const Call& call) { return length_of(call[1]); }},
          {"TensorArraySplitV3",
           [](const Call& call) { return cut(call[1], call[2], info_of(call[3])); }},
          {"TensorArrayV3", new_array},
          {"TensorArrayWriteV3",
           [](const Call& call) {
             return write(call[3], call[1], call[2], info_of(call[3])->grows);
           }},
          {"TensorListConcatV2", [](const Call& call) { return join(call[0]); }},
          {"TensorListFromTensor", list_of_rows},
          {"TensorListGather", [](const Call& call) { return pick(call[0], call[1]); }},
          {"TensorListGetItem", [](const Call& call) { return read(call[0], call[1]); }},
          {"TensorListLength", [](const Call& call) { return length_of(call[0]); }},
          {"TensorListPopBack", pop},
          {"TensorListPushBack", push},
          {"TensorListReserve",
           [](const Call& call) { return reserve(new_list(call, call[0]), call[0], call[1]); }},
          {"TensorListScatter", scatter_to_new_list},
          {"TensorListScatterIntoExistingList",
           [](const Call& call) { return scatter(call[0], call[2], call[1], true); }},
          {"TensorListScatterV2", scatter_to_new_list},
          {"TensorListSetItem",
           [](const Call& call) {
             return write(call[0], call[1], call[2], call.flag("resize_if_index_out_of_bounds"));
           }},
          {"TensorListSplit",
           [](const Call& call) { return cut(call[0], call[2], new_list(call, call[1])); }},
          {"TensorListStack", [](const Call& call) { return stack(call[0]); }},
      }};
  for (auto& [type, rule] : family.rules) {
    rule = [on_held_types = rule](Call call) {
      for (Expr& x : call.inputs) {
        x = list_info(x) || x.dtype() != DType::BFloat16 ? x : cast(x, held_as(x.dtype()));
      }
      return on_held_types(call);
    };
  }
  return family;
}

}  // namespace graftwork::convert
