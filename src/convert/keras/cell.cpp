#include "convert/keras/cell.h"

#include "internal/tensor/assemble.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

using Kind = Cell::Kind;

/// ONNX's gates as Keras numbers them: an LSTM's are i, o, f, c there and i, f, c, o here.
Shape gate_order(Kind kind) {
  if (kind == Kind::Lstm) {
    return {0, 3, 1, 2};
  }
  return kind == Kind::Gru ? Shape{0, 1, 2} : Shape{0};
}

/// As Keras has them, with the gates side by side on the last axis. A missing bias is zeros.
struct Weights {
  Weights(const Cell& cell, int64_t features) {
    const int64_t width = cell.units * std::ssize(gate_order(cell.kind));
    kernel = weight_of(*cell.layer, 0, {features, width});
    recurrent_kernel = weight_of(*cell.layer, 1, {cell.units, width});
    bias = recurrent_bias = filled({1, width}, 0);
    if (cell.layer->weights.size() > 2 && cell.resets_after) {
      const Tensor pair = weight_of(*cell.layer, 2, {2, width});
      bias = view_tensor(pair, {{1, width}, {width, 1}, 0});
      recurrent_bias = view_tensor(pair, {{1, width}, {width, 1}, width});
    } else if (cell.layer->weights.size() > 2) {
      bias = reshape_tensor(weight_of(*cell.layer, 2, {width}), {1, width});
    }
  }

  Tensor kernel;
  Tensor recurrent_kernel;
  Tensor bias;
  Tensor recurrent_bias;
};

/// From [rows, gates * units] to ONNX's [1, gates * units, rows].
Tensor in_onnx_order(const Cell& cell, const Tensor& matrix) {
  const int64_t rows = matrix.shape().front();
  const int64_t width = matrix.shape().back();
  std::vector<Tensor> gates;
  for (const int64_t gate : gate_order(cell.kind)) {
    gates.push_back(view_tensor(matrix, {{cell.units, rows}, {1, width}, gate * cell.units}));
  }
  return reshape_tensor(concatenate_tensors(gates, 0), {1, width, rows});
}

std::string operator_of(Kind kind) {
  if (kind == Kind::Lstm) {
    return "LSTM";
  }
  return kind == Kind::Gru ? "GRU" : "RNN";
}

CellResults run_operator(Call& call, const Cell& cell, const Weights& weights, const Expr& x,
                         const Exprs& states) {
  const Tensor biases = concatenate_tensors(
      {in_onnx_order(cell, weights.bias), in_onnx_order(cell, weights.recurrent_bias)}, 1);
  Exprs inputs = {
      move_axis(x, 0, 1), call.parameter(cell.prefix + "W", in_onnx_order(cell, weights.kernel)),
      call.parameter(cell.prefix + "R", in_onnx_order(cell, weights.recurrent_kernel)),
      call.parameter(cell.prefix + "B", reshape_tensor(biases, {1, biases.shape()[1]}))};
  if (!states.empty()) {
    inputs.emplace_back();  // The lengths of the sequences.
  }
  for (const Expr& state : states) {
    inputs.push_back(unsqueeze(state, {0}));
  }
  Attributes attributes = cell.activation_attributes;
  attributes.push_back({"hidden_size", cell.units});
  attributes.push_back({"direction", std::string(cell.goes_backwards ? "reverse" : "forward")});
  if (cell.resets_after) {
    attributes.push_back({"linear_before_reset", int64_t{1}});
  }
  const Exprs outputs = ops(operator_of(cell.kind), 1 + cell.state_count(), inputs, attributes);
  CellResults results = {.sequences = move_axis(squeeze(outputs.front(), {1}), 0, 1)};
  for (const Expr& state : std::span(outputs).subspan(1)) {
    results.states.push_back(squeeze(state, {0}));
  }
  results.last_output = results.states.front();
  return results;
}

/// The new states, of which the first is the output. `projected` is the step's input after the
/// kernel and the bias.
Exprs step(Call& call, const Cell& cell, const Weights& weights, const Expr& projected,
           const Exprs& states) {
  const Expr& hidden = states.front();
  const auto recur = [&](const Expr& x, int64_t first_gate, int64_t gates) {
    const Tensor& all = weights.recurrent_kernel;
    const StridedView columns = {
        {cell.units, gates * cell.units}, {all.shape().back(), 1}, first_gate * cell.units};
    const std::string name = cell.prefix + (first_gate == 0 ? "recurrent" : "candidate");
    return matmul(x, call.parameter(name + "_kernel", view_tensor(all, columns)));
  };
  if (cell.kind == Kind::Simple) {
    return {cell.activation(projected + recur(hidden, 0, 1))};
  }
  if (cell.kind == Kind::Lstm) {
    const Exprs gates = split(projected + recur(hidden, 0, 4), 1, 4);
    const Expr carry =
        cell.gate(gates[1]) * states[1] + cell.gate(gates[0]) * cell.activation(gates[2]);
    return {cell.gate(gates[3]) * cell.activation(carry), carry};
  }
  const Exprs from_input = split(projected, 1, 3);
  const Exprs from_state =
      cell.resets_after ? split(recur(hidden, 0, 3) + call.parameter(cell.prefix + "recurrent_bias",
                                                                     weights.recurrent_bias),
                                1, 3)
                        : split(recur(hidden, 0, 2), 1, 2);
  const Expr update = cell.gate(from_input[0] + from_state[0]);
  const Expr reset = cell.gate(from_input[1] + from_state[1]);
  const Expr candidate = cell.activation(
      from_input[2] + (cell.resets_after ? reset * from_state[2] : recur(reset * hidden, 2, 1)));
  return {update * hidden + (1 - update) * candidate};
}

/// The type of one step of [steps, ...].
ValueType step_type(const Expr& sequence) {
  ValueType type = sequence.type();
  if (type.shape) {
    type.shape->erase(type.shape->begin());
  }
  return type;
}

CellResults run_scan(Call& call, const Cell& cell, const Weights& weights, const Masked& input,
                     Exprs carried) {
  const Expr& x = input.data();
  const Expr zeros = expand(x.like(0), concat({size_of(x, 0), x.ints({cell.units})}));
  // The output is carried after the states, and starts at zero whatever they do.
  carried.resize(cell.state_count(), zeros);
  carried.push_back(zeros);
  Exprs scanned = {
      matmul(move_axis(x, 0, 1), call.parameter(cell.prefix + "kernel", weights.kernel)) +
      call.parameter(cell.prefix + "bias", weights.bias)};
  if (input.has_mask()) {
    scanned.push_back(unsqueeze(move_axis(input.mask(), 0, 1), {2}));
  }

  Exprs inputs = carried;
  std::vector<ValueType> types;
  for (const Expr& each : carried) {
    types.push_back(each.type());
  }
  for (const Expr& each : scanned) {
    inputs.push_back(each);
    types.push_back(step_type(each));
  }
  Graph* const body = call.builder().body(types, [&](const Exprs& given) {
    Exprs results = step(call, cell, weights, given[carried.size()], given);
    results.push_back(results.front());
    for (size_t index = 0; input.has_mask() && index < results.size(); ++index) {
      const bool is_zeroed = index == cell.state_count() && cell.zeroes_masked_outputs;
      results[index] = where(given.back(), results[index], is_zeroed ? x.like(0) : given[index]);
    }
    results.push_back(results.back());
    return results;
  });

  const int64_t direction = cell.goes_backwards ? 1 : 0;
  const Attributes attributes = {{"body", body},
                                 {"num_scan_inputs", std::ssize(scanned)},
                                 {"scan_input_directions", Shape(scanned.size(), direction)},
                                 {"scan_output_directions", Shape{direction}}};
  Exprs outputs = ops("Scan", carried.size() + 1, inputs, attributes);
  CellResults results = {.sequences = move_axis(outputs.back(), 0, 1),
                         .last_output = outputs[cell.state_count()]};
  outputs.resize(cell.state_count());
  results.states = std::move(outputs);
  return results;
}

}  // namespace

CellResults run_cell(Call& call, const Cell& cell, const Masked& input, const Exprs& states) {
  if (cell.window) {
    return run_convolutional_cell(call, cell, input, states);
  }
  const Weights weights(cell, input.data().size(2).value_or(-1));
  if (input.has_mask() || cell.activation_attributes.empty()) {
    return run_scan(call, cell, weights, input, states);
  }
  return run_operator(call, cell, weights, input.data(), states);
}

}  // namespace graftwork::keras
