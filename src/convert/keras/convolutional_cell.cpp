#include <algorithm>

#include "convert/control_flow.h"
#include "convert/indexing.h"
#include "convert/keras/cell.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {

CellResults run_convolutional_cell(Call& call, const Cell& cell, const Masked& input,
                                   const Exprs& states) {
  const Window& window = cell.window.value();  // NOLINT(*-unchecked-optional-access)
  const int64_t rank = cell.state_rank();
  const auto kernel = [&](const char* name, size_t index, int64_t channels) {
    Shape shape = window.sizes;
    shape.insert(shape.end(), {channels, 4 * cell.units});
    return call.parameter(cell.prefix + name, transpose_tensor(weight_of(*cell.layer, index, shape),
                                                               kernel_order(rank)));
  };
  // In here the steps come first, and the channels before the picture.
  const auto channels_early = [&](const Expr& x) {
    return window.is_channels_first ? x : move_axis(x, -1, 1 - rank);
  };
  const auto own_layout = [&](const Expr& x) {
    return window.is_channels_first ? x : move_axis(x, 1 - rank, -1);
  };
  const auto in_turn = [&](const Expr& x) { return cell.goes_backwards ? flip(x, {0}) : x; };
  const Expr x = in_turn(move_axis(channels_early(input.data()), 0, 1));
  const Expr mask = input.has_mask() ? unsqueeze(in_turn(move_axis(input.mask(), 0, 1)),
                                                 axes_between(2, rank + 1))
                                     : Expr();

  Exprs operands = {convert::merge_axes(x, 0, 2), kernel("kernel", 0, x.size(2).value_or(-1))};
  if (cell.layer->weights.size() > 2) {
    operands.push_back(
        call.parameter(cell.prefix + "bias", weight_of(*cell.layer, 2, {4 * cell.units})));
  }
  const Expr merged = window.slide(operands);
  const Expr projected = reshape(merged, concat({sizes_of(x, 0, 2), sizes_of(merged, 1)}));
  const Expr recurrent_kernel = kernel("recurrent_kernel", 1, cell.units);
  const Shape ones(window.sizes.size(), 1);
  const Window recurrent = {{window.sizes, ones, ones}, "same"};

  // The output is carried after the states, and starts at zero whatever they do.
  Exprs initial(
      3, expand(x.like(0), concat({size_of(x, 1), x.ints({cell.units}), sizes_of(merged, 2)})));
  std::ranges::transform(states, initial.begin(), channels_early);
  const Exprs results =
      convert::make_for(size_of(x, 0), initial, [&](const Expr& time, const Exprs& old) {
        const Exprs gates =
            split(gather(projected, time) + recurrent.slide({old[0], recurrent_kernel}), 1, 4);
        const Expr carry =
            cell.gate(gates[1]) * old[1] + cell.gate(gates[0]) * cell.activation(gates[2]);
        const Expr hidden = cell.gate(gates[3]) * cell.activation(carry);
        Exprs next = {hidden, carry, hidden};
        for (size_t index = 0; mask.is_given() && index < next.size(); ++index) {
          next[index] = where(gather(mask, time), next[index],
                              index == 2 && cell.zeroes_masked_outputs ? x.like(0) : old[index]);
        }
        next.push_back(next.back());
        return next;
      });
  return {own_layout(move_axis(in_turn(results[3]), 0, 1)),
          own_layout(results[2]),
          {own_layout(results[0]), own_layout(results[1])}};
}

}  // namespace graftwork::keras
