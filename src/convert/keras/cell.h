#pragma once

#include "convert/keras/activations.h"
#include "convert/keras/window.h"

namespace graftwork::keras {

/// One direction of a recurrent layer.
struct Cell {
  enum class Kind : uint8_t { Simple, Gru, Lstm };

  const LayerSpec* layer = nullptr;
  std::string prefix;  ///< Of its parameters' names.
  Kind kind = Kind::Simple;
  int64_t units = 0;
  Activation activation;
  Activation gate;

  /// For ONNX's own operator. Empty if that cannot express the activations.
  Attributes activation_attributes;

  bool resets_after = false;
  bool goes_backwards = false;
  bool zeroes_masked_outputs = false;  ///< Otherwise a masked step repeats the last output.
  bool returns_sequences = false;
  bool returns_state = false;

  std::optional<Window> window;  ///< Of a ConvLSTM, whose units are its filters.

  int64_t state_rank() const { return window ? static_cast<int64_t>(window->tensor_rank()) : 2; }
  size_t state_count() const { return kind == Kind::Lstm ? 2 : 1; }
};

struct CellResults {
  Expr sequences;  ///< [batch, steps, units], in the input's order whatever the direction.
  Expr last_output;
  Exprs states;
};

/// Runs over [batch, steps, features]. With no `states`, they start at zero. It becomes ONNX's RNN,
/// GRU or LSTM where that is exact, and otherwise a Scan: those cannot skip a step in the middle.
CellResults run_cell(Call& call, const Cell& cell, const Masked& input, const Exprs& states);

/// The same for a ConvLSTM, as a Loop.
CellResults run_convolutional_cell(Call& call, const Cell& cell, const Masked& input,
                                   const Exprs& states);

}  // namespace graftwork::keras
