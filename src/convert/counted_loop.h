#pragma once

#include "convert/tensorflow_builder.h"

// A while loop that only counts up to a limit needs no lists: what it writes to them are the scan
// outputs of a Loop, or the outputs of a recurrent operator.
namespace graftwork::convert {

/// Of two integers.
bool are_known_equal(const Expr& one, const Expr& other);

/// One pass through a loop's body.
struct LoopStep {
  Exprs state;
  Exprs next;
  Expr goes_on;
};

struct CountedLoop {
  enum class Role : uint8_t {
    Carried,
    Counter,    ///< 0, 1, 2 and so on.
    EveryItem,  ///< A list that gets an item for each step.
    LastItem,   ///< A list of one item, which each step replaces.
  };

  Exprs initial;
  std::vector<Role> roles;
  Exprs limits;  ///< Scalars, of which the least ends it.

  Expr count() const;

  /// Whether the loop is known to take as many steps as that integer says.
  bool takes_steps(const Expr& number) const;
};

std::optional<CountedLoop> find_counted_loop(const Exprs& initial, const LoopStep& step,
                                             const std::vector<bool>& is_stacked);

// These two give the last value of each carried state, and the items of each list as rows.
Exprs run_counted_loop(const CountedLoop& loop, const Builder::BuildBody& step);

/// As ONNX's LSTM, GRU or RNN; nothing if the step is none of those.
std::optional<Exprs> as_recurrent_layer(const CountedLoop& loop, const LoopStep& step);

/// Adds the counters to those, and makes lists of the rows.
Exprs complete_results(const CountedLoop& loop, Exprs results);

}  // namespace graftwork::convert
