#include "convert/control_flow.h"
#include "convert/rules.h"

// ONNX's LSTM cannot clip the cell's state, and neither it nor GRU gives the gates.
namespace graftwork::convert {
namespace {

Expr sigmoid_of(const Expr& x) { return op("Sigmoid", {x}); }
Expr tanh_of(const Expr& x) { return op("Tanh", {x}); }

Expr project(const Expr& x, const Expr& hidden, const Expr& weights, const Expr& bias) {
  return matmul(concat({x, hidden}, 1), weights) + bias;
}

class LstmCell {
 public:
  // The places of the two states among the results of a step.
  static constexpr size_t kMemory = 1;
  static constexpr size_t kHidden = 6;

  /// The weights, the three peepholes and the bias are the node's last inputs.
  explicit LstmCell(const Call& call)
      : parameters_(call.inputs.end() - 5, call.inputs.end()),
        is_second_version_(call.node.op.type == "BlockLSTMV2"),
        has_peepholes_(call.flag("use_peephole")),
        forget_bias_(is_second_version_ ? 0 : call.number("forget_bias", 1)),
        memory_limit_(call.number("cell_clip", is_second_version_ ? 0 : 3)) {}

  /// All of TensorFlow's outputs, in its order.
  Exprs step(const Expr& x, const Expr& old_memory, const Expr& old_hidden) const {
    Exprs sums = split(project(x, old_hidden, parameters_.front(), parameters_.back()), 1, 4);
    if (is_second_version_) {
      std::swap(sums[1], sums[2]);
    }
    const Expr input_gate = gate(sums[0], old_memory, parameters_[1]);
    const Expr candidate = tanh_of(sums[1]);
    const Expr forget_gate = gate(sums[2] + forget_bias_, old_memory, parameters_[2]);
    Expr memory = candidate * input_gate + old_memory * forget_gate;
    if (memory_limit_ > 0) {
      memory = clip(memory, -memory_limit_, memory_limit_);
    }
    const Expr output_gate = gate(sums[3], memory, parameters_[3]);
    const Expr squashed = tanh_of(memory);
    const Expr hidden = squashed * output_gate;
    return {input_gate, memory, forget_gate, output_gate, candidate, squashed, hidden};
  }

 private:
  Expr gate(const Expr& sum, const Expr& memory, const Expr& peephole) const {
    return sigmoid_of(has_peepholes_ ? sum + memory * peephole : sum);
  }

  Exprs parameters_;
  bool is_second_version_;
  bool has_peepholes_;
  float forget_bias_;
  float memory_limit_;
};

Results lstm_step(const Call& call) {
  if (call.inputs.size() != 8) {
    throw Error(ErrorCode::InvalidInput, "does not have 8 inputs");
  }
  return LstmCell(call).step(call[0], call[1], call[2]);
}

Results lstm_steps(const Call& call) {
  if (call.inputs.size() != 9) {
    throw Error(ErrorCode::InvalidInput, "does not have 9 inputs");
  }
  const LstmCell cell(call);
  const Expr count = as_vector(call[0]);
  const Expr sequence = with_shape(call[1], Shape(3, -1));
  Exprs results = make_for(count, {call[2], call[3]}, [&](const Expr& time, const Exprs& state) {
    Exprs outputs = cell.step(gather(sequence, time), state[0], state[1]);
    const Exprs next = {outputs[LstmCell::kMemory], outputs[LstmCell::kHidden]};
    outputs.insert(outputs.begin(), next.begin(), next.end());
    return outputs;
  });
  results.erase(results.begin(), results.begin() + 2);
  // The steps that are not taken give zeros.
  const Expr state_shape = concat({size_of(sequence, 1), size_of(call[2], 1)});
  const Expr rest = expand(sequence.like(0), concat({size_of(sequence, 0) - count, state_shape}));
  for (Expr& stacked : results) {
    stacked = concat({reshape(stacked, concat({count, state_shape})), rest});
    with_shape(stacked, {sequence.size(0).value_or(-1), -1, -1});
  }
  return results;
}

Results gru_step(const Call& call) {
  const Expr& x = call[0];
  const Expr& old_hidden = call[1];
  const Exprs gates = split(sigmoid_of(project(x, old_hidden, call[2], call[4])), 1, 2);
  const Expr& reset = gates[0];
  const Expr& update = gates[1];
  const Expr candidate = tanh_of(project(x, old_hidden * reset, call[3], call[5]));
  return Exprs{reset, update, candidate, update * (old_hidden - candidate) + candidate};
}

}  // namespace

Family recurrent_cells() {
  return {"Recurrent cells",
          {
              {"BlockLSTM", lstm_steps},
              {"BlockLSTMV2", lstm_steps},
              {"GRUBlockCell", gru_step},
              {"LSTMBlockCell", lstm_step},
          }};
}

}  // namespace graftwork::convert
