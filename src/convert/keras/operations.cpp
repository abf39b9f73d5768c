// What `x * 2`, `keras.ops.mean(x)` or `tf.reshape(x, ...)` leave in a model. Their settings are
// arguments, which Keras 2 and 3 name differently.

#include <algorithm>

#include "convert/keras/activations.h"
#include "internal/rewrite/indexing.h"

namespace graftwork::keras {
namespace {

using Lowering = Expr (*)(Call&);

/// An operation has nothing to prepare.
template <Lowering lowering>
LayerBuilder operation(Settings& /*settings*/) {
  return [](Call& call) -> Values { return {lowering(call)}; };
}

/// Lets a name be a template argument.
template <size_t kSize>
struct Name {
  // NOLINTNEXTLINE(*-explicit-*, *-c-arrays): it is made from a string literal.
  constexpr Name(const char (&text)[kSize]) { std::ranges::copy(text, letters.begin()); }
  std::array<char, kSize> letters{};
};

Expr float_operand(Call& call) {
  require_float(call.input().data());
  return call.input().data();
}

const Setting& axis_argument(Call& call) { return call.argument(1, {"axis"}).literal; }

/// A constant takes the type of the tensor beside it.
Exprs two_operands(Call& call) {
  const Argument& left = call.argument(0, {});
  const Argument& right = call.argument(1, {"x2", "y", "b", "other"});
  const Values& known = left.tensors.empty() ? right.tensors : left.tensors;
  if (known.empty() || left.tensors.size() > 1 || right.tensors.size() > 1) {
    throw unsupported("its operands are not two tensors, or a tensor and a constant");
  }
  const auto operand = [&](const Argument& argument) {
    const DType dtype = known.front().data().dtype();
    return argument.tensors.empty()
               ? call.builder().constant(to_tensor("an operand", argument.literal, dtype))
               : argument.tensors.front().data();
  };
  return {operand(left), operand(right)};
}

template <Name type>
Expr arithmetic(Call& call) {
  const Exprs operands = two_operands(call);
  require_float(operands.front());
  return op(type.letters.data(), operands);
}

template <Name type>
Expr logical(Call& call) {
  return op(type.letters.data(), two_operands(call));
}

Expr not_equal(Call& call) {
  const Exprs operands = two_operands(call);
  if (const DType dtype = operands.front().dtype();
      dtype != DType::Int32 && dtype != DType::Int64) {
    require_float(operands.front());
  }
  return !equal(operands[0], operands[1]);
}

template <Name type>
Expr unary(Call& call) {
  return op(type.letters.data(), {float_operand(call)});
}

template <Name name>
Expr activation(Call& call) {
  return find_activation(name.letters.data(), call.version())(float_operand(call));
}

Expr square(Call& call) { return float_operand(call) * float_operand(call); }

Expr gelu_operation(Call& call) {
  const Expr x = float_operand(call);
  return call.flag(1, "approximate", call.version() == 3) ? gelu_tanh(x) : gelu(x);
}

Expr relu_with_options(Call& call) {
  const auto number = [&](std::string_view name) {
    const Setting& literal = call.argument(Call::kByKeyword, {name}).literal;
    return literal.is_null() ? std::nullopt : std::optional(to_real(name, literal));
  };
  return general_relu(float_operand(call), {number("negative_slope").value_or(0),
                                            number("threshold").value_or(0), number("max_value")});
}

Expr softmax_operation(Call& call) {
  const Setting& axis = axis_argument(call);
  const bool is_last = axis.is_null() && call.version() == 2;
  return softmax(float_operand(call), is_last ? -1 : to_integer("axis", axis));
}

Shape reduced_axes(Call& call) {
  const Expr x = call.input().data();
  const Setting& axes = axis_argument(call);
  return axes.is_null() ? axes_between(0, x.rank()) : sorted_axes(x, to_integers("axis", axes));
}

template <Name type>
Expr reduction(Call& call) {
  return reduce(type.letters.data(), float_operand(call), reduced_axes(call),
                call.flag(2, "keepdims"));
}

Expr any(Call& call) {
  return reduce_any(cast(call.input().data(), DType::Bool), reduced_axes(call),
                    call.flag(2, "keepdims"));
}

Expr concatenation(Call& call) {
  const auto* const list = call.argument(0, {}).literal.get<Setting::List>();
  if (list == nullptr || list->empty() || list->size() != call.inputs().size()) {
    throw unsupported("it is supported for a list of tensors, without constants");
  }
  Exprs parts;
  std::ranges::transform(call.inputs(), std::back_inserter(parts), &Masked::data);
  return concat(parts, to_integer("axis", axis_argument(call)));
}

Expr reshape_operation(Call& call) {
  const Setting& given = call.argument(1, {"newshape", "shape"}).literal;
  const Shape shape = to_integers("shape", given);
  if (std::ranges::count(shape, 0) != 0) {
    throw bad_setting("shape", given);
  }
  return reshape(call.input().data(), shape, Zero::KeepsSize);
}

Expr transpose_operation(Call& call) {
  const Expr x = call.input().data();
  const Setting& given = call.argument(1, {"axes", "perm"}).literal;
  call.flag(2, "conjugate");
  Shape order = given.is_null() ? axes_between(0, x.rank()) : to_integers("axes", given);
  if (given.is_null()) {
    std::ranges::reverse(order);
  }
  for (int64_t& axis : order) {
    axis = x.axis(axis);
  }
  return transpose(x, order);
}

Expr expand_dims(Call& call) {
  return unsqueeze(call.input().data(), to_integers("axis", axis_argument(call)));
}

Expr squeeze_axes(Call& call) {
  return squeeze(call.input().data(), to_integers("axis", axis_argument(call)));
}

Subscript read_subscript(const Expr& x, const Setting& part) {
  if (part.is_null()) {
    return NewAxis();
  }
  if (part.text() == "...") {
    return Ellipsis();
  }
  if (part.get<Setting::Map>() == nullptr) {
    return x.scalar(to_integer("an index", part));
  }
  if (!part["class_name"].is_null()) {
    throw bad_setting("an index", part);
  }
  const auto bound = [&](std::string_view key) {
    return part[key].is_null() ? Expr() : x.scalar(to_integer(key, part[key]));
  };
  return Slice{bound("start"), bound("stop"), bound("step")};
}

Expr get_item(Call& call) {
  const Expr x = call.input().data();
  const Setting& key = call.argument(1, {"key", "slice_spec"}).literal;
  const auto* const list = key.get<Setting::List>();
  std::vector<Subscript> subscripts;
  for (const Setting& part : list != nullptr ? *list : Setting::List{key}) {
    subscripts.push_back(read_subscript(x, part));
  }
  return subscript(x, subscripts);
}

DType to_dtype(const Setting& name) {
  for (const DType each : {DType::Float32, DType::Int32, DType::Int64, DType::Bool}) {
    if (name_of(each) == name.text()) {
      return each;
    }
  }
  throw bad_setting("dtype", name);
}

Expr cast_operation(Call& call) {
  return cast(call.input().data(), to_dtype(call.argument(1, {"dtype"}).literal));
}

template <int kValue>
Expr filled_like(Call& call) {
  const Expr x = call.input().data();
  const Setting& name = call.argument(1, {"dtype"}).literal;
  const DType dtype = to_dtype(name.is_null() ? Setting{name_of(x.dtype())} : name);
  return expand(call.builder().scalar(kValue, dtype),
                x.rank() == 0 ? x.ints({}) : concat(each_size_of(x, 0, x.rank())));
}

}  // namespace

Rules operation_rules() {
  return {
      {{"ops.Add", "tf.__operators__.add", "tf.math.add"}, operation<arithmetic<"Add">>},
      {{"ops.Subtract", "tf.math.subtract"}, operation<arithmetic<"Sub">>},
      {{"ops.Multiply", "tf.math.multiply"}, operation<arithmetic<"Mul">>},
      {{"ops.Divide", "ops.TrueDivide", "tf.math.divide", "tf.math.truediv"},
       operation<arithmetic<"Div">>},
      {{"ops.Power", "tf.math.pow"}, operation<arithmetic<"Pow">>},
      {{"ops.Maximum", "tf.math.maximum"}, operation<arithmetic<"Max">>},
      {{"ops.Minimum", "tf.math.minimum"}, operation<arithmetic<"Min">>},
      {{"ops.Matmul", "tf.linalg.matmul"}, operation<arithmetic<"MatMul">>},
      {{"ops.LogicalAnd", "tf.math.logical_and"}, operation<logical<"And">>},
      {{"ops.LogicalOr", "tf.math.logical_or"}, operation<logical<"Or">>},
      {{"ops.NotEqual", "tf.math.not_equal"}, operation<not_equal>},
      {{"ops.Abs", "ops.Absolute", "tf.math.abs"}, operation<unary<"Abs">>},
      {{"ops.Exp", "tf.math.exp"}, operation<unary<"Exp">>},
      {{"ops.Log", "tf.math.log"}, operation<unary<"Log">>},
      {{"ops.Negative", "tf.math.negative"}, operation<unary<"Neg">>},
      {{"ops.Sqrt", "tf.math.sqrt"}, operation<unary<"Sqrt">>},
      {{"ops.Square", "tf.math.square"}, operation<square>},
      {{"ops.Gelu", "tf.nn.gelu"}, operation<gelu_operation>},
      {{"ops.HardSigmoid"}, operation<activation<"hard_sigmoid">>},
      {{"ops.HardSilu"}, operation<activation<"hard_silu">>},
      {{"ops.Relu", "ops.ReLU", "tf.nn.relu"}, operation<relu_with_options>},
      {{"ops.Relu6", "tf.nn.relu6"}, operation<activation<"relu6">>},
      {{"ops.Sigmoid", "tf.math.sigmoid"}, operation<activation<"sigmoid">>},
      {{"ops.Silu", "tf.nn.silu"}, operation<activation<"silu">>},
      {{"ops.Softmax", "tf.nn.softmax"}, operation<softmax_operation>},
      {{"ops.Tanh", "tf.math.tanh"}, operation<activation<"tanh">>},
      {{"ops.Any", "tf.math.reduce_any"}, operation<any>},
      {{"ops.Max", "tf.math.reduce_max"}, operation<reduction<"ReduceMax">>},
      {{"ops.Mean", "tf.math.reduce_mean"}, operation<reduction<"ReduceMean">>},
      {{"ops.Min", "tf.math.reduce_min"}, operation<reduction<"ReduceMin">>},
      {{"ops.Sum", "tf.math.reduce_sum"}, operation<reduction<"ReduceSum">>},
      {{"ops.Cast", "tf.cast"}, operation<cast_operation>},
      {{"ops.OnesLike", "tf.ones_like"}, operation<filled_like<1>>},
      {{"ops.ZerosLike", "tf.zeros_like"}, operation<filled_like<0>>},
      {{"ops.Concatenate", "tf.concat"}, operation<concatenation>},
      {{"ops.ExpandDims", "tf.expand_dims"}, operation<expand_dims>},
      {{"ops.GetItem", "tf.__operators__.getitem"}, operation<get_item>},
      {{"ops.Reshape", "tf.reshape"}, operation<reshape_operation>},
      {{"ops.Squeeze", "tf.compat.v1.squeeze", "tf.squeeze"}, operation<squeeze_axes>},
      {{"ops.Transpose", "tf.compat.v1.transpose", "tf.transpose"}, operation<transpose_operation>},
  };
}

}  // namespace graftwork::keras
