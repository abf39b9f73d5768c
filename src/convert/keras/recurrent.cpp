#include <algorithm>

#include "convert/keras/cell.h"

namespace graftwork::keras {
namespace {

/// Empty unless ONNX's recurrent operators have all of these activations.
Attributes activation_attributes(const std::vector<std::string>& names, int version) {
  static const std::map<std::string, std::string> kOnnxNames = {
      {"hard_sigmoid", "HardSigmoid"}, {"relu", "Relu"}, {"sigmoid", "Sigmoid"}, {"tanh", "Tanh"}};
  std::vector<std::string> activations;
  for (const std::string& name : names) {
    const auto found = kOnnxNames.find(name);
    if (found == kOnnxNames.end()) {
      return {};
    }
    activations.push_back(found->second);
  }
  Attributes attributes = {{"activations", activations}};
  if (const size_t count = std::ranges::count(names, "hard_sigmoid"); count != 0) {
    attributes.push_back({"activation_alpha", std::vector(count, hard_sigmoid_slope(version))});
    attributes.push_back({"activation_beta", std::vector(count, 0.5F)});
  }
  return attributes;
}

Cell read_cell(Settings& settings) {
  static const std::map<std::string, Cell::Kind> kKinds = {
      {"GRU", Cell::Kind::Gru}, {"LSTM", Cell::Kind::Lstm}, {"SimpleRNN", Cell::Kind::Simple}};
  const bool convolves = settings.layer().class_name.starts_with("ConvLSTM");
  const auto kind = kKinds.find(convolves ? "LSTM" : settings.layer().class_name);
  if (kind == kKinds.end()) {
    throw unsupported("it wraps a layer that is not SimpleRNN, GRU, LSTM or ConvLSTM");
  }
  settings.ignore({"dropout", "recurrent_dropout", "implementation", "unit_forget_bias", "unroll",
                   "use_cudnn", "input_dim", "input_length"});
  settings.require_off("stateful");
  settings.require_off("time_major");
  settings.flag("use_bias");
  Cell cell = {.layer = &settings.layer(),
               .kind = kind->second,
               .units = settings.positive(convolves ? "filters" : "units"),
               .activation = read_activation(settings),
               .resets_after = kind->second == Cell::Kind::Gru && settings.flag("reset_after"),
               .goes_backwards = settings.flag("go_backwards"),
               .zeroes_masked_outputs = settings.flag("zero_output_for_mask"),
               .returns_sequences = settings.flag("return_sequences"),
               .returns_state = settings.flag("return_state"),
               .window = convolves ? std::optional(read_window(settings)) : std::nullopt};
  std::vector<std::string> names(cell.state_count(), settings.raw("activation").text());
  if (cell.kind != Cell::Kind::Simple) {
    cell.gate = read_activation(settings, "recurrent_activation");
    names.insert(names.begin(), settings.raw("recurrent_activation").text());
  }
  cell.activation_attributes = activation_attributes(names, settings.version());
  return cell;
}

struct RecurrentInputs {
  Masked sequences;
  Exprs states;
  Expr output_mask;  ///< For a sequence of outputs.
};

/// Keras 2 puts the initial states after the sequences, and Keras 3 in an argument of their own.
RecurrentInputs read_inputs(Call& call, size_t state_count, int64_t state_rank = 2) {
  Values all = call.inputs();
  std::ranges::copy(call.argument(1, {"initial_state"}).tensors, std::back_inserter(all));
  const bool has_states = all.size() > 1 || !call.argument(1, {"initial_state"}).literal.is_null();
  if (all.size() != 1 + (has_states ? state_count : 0)) {
    throw unsupported("its initial state is not one tensor for each state");
  }
  const Masked& first = all.front();
  require_rank(first.data(), state_rank + 1);
  if (first.has_mask()) {
    require_rank(first.mask(), 2);
  }
  // Keras 3 finds the mask by itself only in a call with one tensor.
  const bool is_ignored = call.version() == 3 && has_states && !call.has_explicit_mask();
  RecurrentInputs inputs = {
      .sequences = {to_float(first.data()), is_ignored ? Expr() : first.mask()},
      .output_mask = call.sequence_layers_drop_masks() ? Expr() : first.mask()};
  for (const Masked& state : std::span(all).subspan(1)) {
    require_rank(state.data(), state_rank);
    inputs.states.push_back(to_float(state.data()));
  }
  return inputs;
}

Expr output_of(const Cell& cell, const CellResults& results, bool is_reversed) {
  if (!cell.returns_sequences) {
    return results.last_output;
  }
  return is_reversed ? flip(results.sequences, {1}) : results.sequences;
}

LayerBuilder recurrent(Settings& settings) {
  const Cell cell = read_cell(settings);
  return [=](Call& call) {
    const auto [input, states, output_mask] =
        read_inputs(call, cell.state_count(), cell.state_rank());
    const CellResults results = run_cell(call, cell, input, states);
    // Going backwards, Keras gives the outputs as they come, yet leaves the mask as it is.
    Values outputs = {Masked(output_of(cell, results, cell.goes_backwards),
                             cell.returns_sequences ? output_mask : Expr())};
    if (cell.returns_state) {
      outputs.insert(outputs.end(), results.states.begin(), results.states.end());
    }
    return outputs;
  };
}

/// RNN on a list of cells is a layer for each, in turn.
LayerBuilder stacked_cells(Settings& settings) {
  settings.ignore({"unroll"});
  for (const char* const feature : {"stateful", "time_major", "return_state"}) {
    settings.require_off(feature);
  }
  std::vector<Cell> cells;
  for (const LayerSpec& layer : settings.layer().layers) {
    Settings own(layer, settings.version());
    Cell& cell = cells.emplace_back(read_cell(own));
    cell.prefix = layer.name + "_";
    cell.goes_backwards = settings.flag("go_backwards");
    cell.zeroes_masked_outputs = settings.flag("zero_output_for_mask");
    cell.returns_sequences = settings.flag("return_sequences");
  }
  return [=](Call& call) -> Values {
    const RecurrentInputs inputs = read_inputs(call, 0);
    CellResults results = {.sequences = inputs.sequences.data()};
    for (const Cell& cell : cells) {
      results = run_cell(call, cell, {results.sequences, inputs.sequences.mask()}, {});
    }
    const Cell& last = cells.at(cells.size() - 1);
    return {Masked(output_of(last, results, last.goes_backwards),
                   last.returns_sequences ? inputs.output_mask : Expr())};
  };
}

Cell read_direction(const LayerSpec& layer, int version, const std::string& prefix) {
  Settings settings(layer, version);
  Cell cell = read_cell(settings);
  cell.prefix = prefix;
  cell.zeroes_masked_outputs = cell.returns_sequences;
  return cell;
}

Exprs merge_directions(const std::string& mode, const Expr& forward, const Expr& backward) {
  if (mode.empty()) {
    return {forward, backward};
  }
  if (mode == "concat") {
    return {concat({forward, backward}, -1)};
  }
  if (mode == "mul") {
    return {forward * backward};
  }
  return {mode == "sum" ? forward + backward : (forward + backward) / 2};
}

LayerBuilder bidirectional(Settings& settings) {
  settings.ignore({"layer", "backward_layer"});
  const std::string mode = settings.raw("merge_mode").is_null()
                               ? ""
                               : settings.choice("merge_mode", {"concat", "sum", "ave", "mul"});
  const Cell forward =
      read_direction(settings.layer().layers.at(0), settings.version(), "forward_");
  const Cell backward =
      read_direction(settings.layer().layers.at(1), settings.version(), "backward_");
  if (forward.returns_sequences != backward.returns_sequences ||
      forward.returns_state != backward.returns_state) {
    throw unsupported("its two layers return different things");
  }
  return [=](Call& call) {
    const auto [input, states, output_mask] =
        read_inputs(call, forward.state_count() + backward.state_count(), forward.state_rank());
    const auto middle = states.begin() + (states.empty() ? 0 : forward.state_count());
    const CellResults first = run_cell(call, forward, input, {states.begin(), middle});
    const CellResults second = run_cell(call, backward, input, {middle, states.end()});
    Values outputs;
    for (const Expr& output :
         merge_directions(mode, output_of(forward, first, forward.goes_backwards),
                          output_of(backward, second, !backward.goes_backwards))) {
      outputs.emplace_back(output, forward.returns_sequences ? output_mask : Expr());
    }
    if (forward.returns_state) {
      outputs.insert(outputs.end(), first.states.begin(), first.states.end());
      outputs.insert(outputs.end(), second.states.begin(), second.states.end());
    }
    return outputs;
  };
}

}  // namespace

Rules recurrent_rules() {
  return {
      {{"ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", "GRU", "LSTM", "SimpleRNN"},
       recurrent,
       Masks::Own},
      {{"StackedRNNCells"}, stacked_cells, Masks::Own},
      {{"Bidirectional"}, bidirectional, Masks::Own},
  };
}

}  // namespace graftwork::keras
