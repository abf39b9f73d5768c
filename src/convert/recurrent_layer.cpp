// Recognises the step of an LSTM, a GRU or a simple RNN by its algebra, however it is spelled.

#include <algorithm>
#include <map>

#include "convert/counted_loop.h"
#include "internal/surgery/queries.h"
#include "internal/tensor/view.h"

namespace graftwork::convert {
namespace {

using rules::either_order;
using rules::made_by;
using rules::operand;

/// Some columns of a matrix.
struct Columns {
  int64_t first = 0;
  int64_t count = 0;
};

Tensor part_of(const Tensor& matrix, Columns rows, Columns columns) {
  const int64_t width = matrix.shape().back();
  return view_tensor(matrix,
                     {{rows.count, columns.count}, {width, 1}, rows.first * width + columns.first});
}

/// What an activation is applied to, as a sum.
struct Gate {
  std::string activation;
  std::map<Value*, Tensor> products;  ///< The weights that each value is multiplied with.
  std::vector<Tensor> biases;         ///< Each is [1, units].
  Exprs others;

  /// False unless those columns of `x` are such a sum.
  bool add(const Expr& x, Columns columns) {
    if (const std::optional<Tensor> bias = x.constant()) {
      const auto size = static_cast<int64_t>(bias->element_count());
      if (size != 1 && (size != bias->shape().back() || size < columns.first + columns.count)) {
        return false;
      }
      biases.push_back(size == 1
                           ? broadcast_tensor(reshape_tensor(*bias, {1, 1}), {1, columns.count})
                           : part_of(*bias, {0, 1}, columns));
      return true;
    }
    if (!x.has_rank() || x.rank() != 2 || x.size(1).value_or(0) < columns.first + columns.count) {
      return false;
    }
    if (made_by(x, "Add") != nullptr) {
      return add(operand(x, 0), columns) && add(operand(x, 1), columns);
    }
    if (const std::optional<int64_t> offset = offset_in_operand(x)) {
      return add(operand(x, 0), {columns.first + *offset, columns.count});
    }
    if (const auto weights =
            made_by(x, "MatMul") != nullptr ? operand(x, 1).constant() : std::nullopt) {
      return weights->shape().size() == 2 && add_product(operand(x, 0), *weights, columns);
    }
    others.push_back(x);
    return x.size(1) == columns.count;
  }

 private:
  /// Where the result of a Split or a Slice of the columns starts.
  static std::optional<int64_t> offset_in_operand(const Expr& x) {
    if (const Node* const split = made_by(x, "Split");
        split != nullptr && split->attribute_or<int64_t>("axis", 0) % 2 != 0) {
      int64_t offset = 0;
      for (size_t port = 0; split->output(port) != x.value(); ++port) {
        offset += x.builder().expr(split->output(port)).size(1).value_or(INT32_MAX);
      }
      return offset;
    }
    if (made_by(x, "Slice") == nullptr || !operand(x, 0).size(1)) {
      return std::nullopt;
    }
    const auto starts = rules::constant_list(x, 1, "starts");
    const auto axes = rules::constant_list(x, 3, "axes");
    const auto steps = rules::constant_list(x, 4, "steps");
    if (!starts || (axes != Integers{1} && axes != Integers{-1}) ||
        (steps != Integers{1} && steps != Integers())) {
      return std::nullopt;
    }
    return starts->front() >= 0
               ? starts->front()
               : std::max<int64_t>(starts->front() + operand(x, 0).fixed_size(1), 0);
  }

  bool add_product(const Expr& x, const Tensor& weights, Columns columns) {
    const Node* const joined = made_by(x, "Concat");
    if (joined == nullptr || joined->attribute_or<int64_t>("axis", 0) % 2 == 0) {
      return products.emplace(x.value(), part_of(weights, {0, weights.shape()[0]}, columns)).second;
    }
    Columns rows;
    for (const Expr& part : x.builder().exprs(joined->inputs())) {
      rows = {rows.first + rows.count, part.size(1).value_or(0)};
      if (rows.count == 0 || rows.first + rows.count > weights.shape()[0] ||
          !products.emplace(part.value(), part_of(weights, rows, columns)).second) {
        return false;
      }
    }
    return true;
  }
};

std::string activation_of(const Expr& x) {
  for (const char* const name : {"Sigmoid", "Tanh", "Relu"}) {
    if (made_by(x, name) != nullptr) {
      return name;
    }
  }
  return {};
}

/// The other operand of the Mul that makes `x`; left out unless `factor` is one.
Expr beside(const Expr& x, const Expr& factor) {
  for (const auto& [one, other] : either_order(x, "Mul")) {
    if (one.value() == factor.value()) {
      return other;
    }
  }
  return {};
}

/// In ONNX's order of gates.
struct Cell {
  std::string type;
  std::vector<Gate> gates;
  std::vector<std::string> activations;
  std::optional<Gate> after_reset;  ///< What a GRU's reset gate multiplies, if that is a sum.
};

class CellReader {
 public:
  explicit CellReader(const Expr& hidden) : hidden_(hidden), units_(hidden.size(1).value_or(0)) {}

  std::optional<Cell> simple(const Expr& next) const {
    const std::optional<Gate> only = gate(next);
    return only ? std::optional(Cell{"RNN", {*only}, {only->activation}}) : std::nullopt;
  }

  /// next = o * h(next_memory), and next_memory = f * memory + i * g.
  std::optional<Cell> lstm(const Expr& next, const Expr& memory, const Expr& next_memory) const {
    for (const auto& [output, squashed] : either_order(next, "Mul")) {
      if (activation_of(squashed).empty() || operand(squashed, 0).value() != next_memory.value()) {
        continue;
      }
      for (const auto& [kept, fresh] : either_order(next_memory, "Add")) {
        for (const auto& [input, candidate] : either_order(fresh, "Mul")) {
          const std::optional<Gate> i = gate(input);
          const std::optional<Gate> o = gate(output);
          const std::optional<Gate> f = gate(beside(kept, memory));
          const std::optional<Gate> g = gate(candidate);
          if (i && o && f && g && i->activation == o->activation &&
              i->activation == f->activation) {
            return Cell{
                "LSTM", {*i, *o, *f, *g}, {i->activation, g->activation, activation_of(squashed)}};
          }
        }
      }
    }
    return std::nullopt;
  }

  /// next = z * hidden + (1 - z) * candidate.
  std::optional<Cell> gru(const Expr& next) const {
    for (const auto& [kept, fresh] : either_order(next, "Add")) {
      const Expr update = beside(kept, hidden_);
      for (const auto& [rest, proposed] : either_order(fresh, "Mul")) {
        const std::optional<Gate> z = gate(update);
        const std::optional<Gate> candidate = gate(proposed);
        if (z && candidate && made_by(rest, "Sub") != nullptr &&
            operand(rest, 1).value() == update.value() &&
            rules::scalar_beside(operand(rest, 0), update) == 1) {
          return with_reset(*z, *candidate);
        }
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<Gate> gate(const Expr& x) const {
    Gate result = {activation_of(x)};
    return !result.activation.empty() && units_ != 0 && x.size(-1) == units_ &&
                   result.add(operand(x, 0), {0, units_})
               ? std::optional(result)
               : std::nullopt;
  }

  std::optional<Cell> with_reset(const Gate& update, Gate candidate) const {
    const auto cell = [&](const std::optional<Gate>& reset, std::optional<Gate> after) {
      return reset && reset->activation == update.activation
                 ? std::optional(Cell{"GRU",
                                      {update, *reset, candidate},
                                      {update.activation, candidate.activation},
                                      std::move(after)})
                 : std::nullopt;
    };
    if (candidate.products.contains(hidden_.value())) {
      return std::nullopt;
    }
    for (const auto& [reset, sum] :
         either_order(candidate.others.size() == 1 ? candidate.others[0] : Expr(), "Mul")) {
      if (Gate after; gate(reset) && after.add(sum, {0, units_}) && after.others.empty() &&
                      after.products.size() == 1 && after.products.contains(hidden_.value())) {
        candidate.others.clear();
        candidate.products.insert(*after.products.begin());
        return cell(gate(reset), after);
      }
    }
    for (const auto& [factor, weights] : std::map(candidate.products)) {
      if (const Expr reset = beside(hidden_.builder().expr(factor), hidden_); reset.is_given()) {
        candidate.products.erase(factor);
        candidate.products.emplace(hidden_.value(), weights);
        return cell(gate(reset), {});
      }
    }
    return std::nullopt;
  }

  Expr hidden_;
  int64_t units_;
};

/// [steps, batch, features], if each gate is a sum of the state and of one row of that.
Expr find_sequence(const Cell& cell, const Expr& hidden, const CountedLoop& loop,
                   const LoopStep& step) {
  const auto& products = cell.gates.front().products;
  const auto other = std::ranges::find_if(
      products, [&](const auto& each) { return each.first != hidden.value(); });
  const auto is_plain = [&](const Gate& gate) {
    return gate.others.empty() && gate.products.size() == 2 &&
           gate.products.contains(hidden.value()) && gate.products.contains(other->first);
  };
  if (other == products.end() || !std::ranges::all_of(cell.gates, is_plain)) {
    return {};
  }
  const Expr row = hidden.builder().expr(other->first);
  const Node* const pick = made_by(row, "Gather");
  if (pick == nullptr || pick->attribute_or<int64_t>("axis", 0) != 0) {
    return {};
  }
  const Expr rows = operand(row, 0);
  const Expr index =
      made_by(operand(row, 1), "Cast") != nullptr ? operand(operand(row, 1), 0) : operand(row, 1);
  const auto counter = std::ranges::find(step.state, index.value(), &Expr::value);
  const bool is_in_turn = counter != step.state.end() &&
                          loop.roles[counter - step.state.begin()] == CountedLoop::Role::Counter;
  return is_in_turn && &rows.value()->graph() != &row.value()->graph() && rows.has_rank() &&
                 rows.rank() == 3
             ? rows
             : Expr();
}

/// W, R and B.
Exprs parameters_of(const Cell& cell, const Expr& hidden) {
  Builder& builder = hidden.builder();
  const Expr zeros = expand(hidden.like(0), hidden.ints({1, hidden.fixed_size(1)}));
  const auto sum_of = [&](const std::vector<Tensor>& biases) {
    Expr sum = zeros;
    std::ranges::for_each(biases, [&](const Tensor& bias) { sum = sum + builder.constant(bias); });
    return sum;
  };
  Exprs of_input;
  Exprs of_state;
  Exprs biases;
  for (const Gate& gate : cell.gates) {
    for (const auto& [factor, weights] : gate.products) {
      (factor == hidden.value() ? of_state : of_input)
          .push_back(builder.constant(transpose_tensor(weights, Shape{1, 0})));
    }
    biases.push_back(sum_of(gate.biases));
  }
  biases.resize(2 * biases.size(), zeros);
  biases.back() = cell.after_reset ? sum_of(cell.after_reset->biases) : zeros;
  return {unsqueeze(concat(of_input), {0}), unsqueeze(concat(of_state), {0}), concat(biases, 1)};
}

/// Left out if it is zeros.
Expr initial_state(const Expr& given) {
  const Expr filler = made_by(given, "Expand") != nullptr ? operand(given, 0) : given;
  return rules::uniform_value(filler) == 0 ? Expr() : unsqueeze(given, {0});
}

/// `carried` has the places of the hidden state and of any memory.
Exprs run_cell(const Cell& cell, const Expr& hidden, Expr rows, const CountedLoop& loop,
               const std::vector<size_t>& carried) {
  if (!loop.takes_steps(size_of(rows, 0))) {
    rows = slice(rows, {{0, rows.ints({0}), as_vector(loop.count()), rows.ints({1})}});
  }
  // The step broadcasts a batch of one, and the operators do not.
  Exprs states;
  for (const size_t place : carried) {
    const Expr batch = size_of(states.emplace_back(loop.initial[place]), 0);
    if (!are_known_equal(batch, size_of(rows, 1))) {
      rows = with_shape(expand(rows, concat({batch, rows.ints({1})})),
                        {rows.size(0).value_or(-1), -1, rows.size(2).value_or(-1)});
    }
  }
  for (Expr& state : states) {
    if (!are_known_equal(size_of(state, 0), size_of(rows, 1))) {
      state = expand(state, concat({size_of(rows, 1), rows.ints({1})}));
    }
  }
  // ONNX Runtime crashes on no steps, so it then takes one whose results are dropped.
  const Expr count = size_of(rows, 0);
  const bool may_be_empty = rows.size(0).value_or(0) == 0;
  if (may_be_empty) {
    rows = with_shape(
        op("Pad", {rows, concat({rows.ints({0, 0, 0}), 1 - minimum(count, 1), rows.ints({0, 0})})}),
        {-1, rows.size(1).value_or(-1), rows.size(2).value_or(-1)});
  }
  Exprs inputs = parameters_of(cell, hidden);
  inputs.insert(inputs.begin(), rows);
  inputs.emplace_back();  // The lengths of the sequences.
  std::ranges::transform(states, std::back_inserter(inputs), initial_state);
  while (!inputs.back().is_given()) {
    inputs.pop_back();
  }
  Attributes attributes = {{"hidden_size", hidden.fixed_size(1)},
                           {"activations", cell.activations}};
  if (cell.after_reset) {
    attributes.push_back({"linear_before_reset", int64_t{1}});
  }
  const Exprs outputs = ops(cell.type, 1 + carried.size(), inputs, attributes);
  const auto or_if_empty = [&](const Expr& result, const Operand& otherwise) {
    return may_be_empty ? where(count > 0, result, otherwise) : result;
  };
  Exprs results;
  for (const CountedLoop::Role role : loop.roles) {
    if (role == CountedLoop::Role::EveryItem) {
      const Expr items = squeeze(outputs[0], {1});
      results.push_back(may_be_empty ? slice(items, {{0, rows.ints({0}), count, rows.ints({1})}})
                                     : items);
    } else {
      results.push_back(or_if_empty(outputs[1], 0));
    }
  }
  for (size_t index = 0; index < carried.size(); ++index) {
    results[carried[index]] = or_if_empty(squeeze(outputs[1 + index], {0}), states[index]);
  }
  return results;
}

std::optional<Exprs> with_states(const CountedLoop& loop, const LoopStep& step,
                                 const std::vector<size_t>& carried) {
  const Expr& hidden = step.state[carried.front()];
  const Expr& next = step.next[carried.front()];
  const auto is_matrix = [&](size_t place) {
    const Expr& x = step.state[place];
    return !list_info(x) && x.dtype() == DType::Float32 && x.has_rank() && x.rank() == 2 &&
           x.size(1) == hidden.size(1);
  };
  if (!std::ranges::all_of(carried, is_matrix)) {
    return std::nullopt;
  }
  const CellReader reader(hidden);
  std::optional<Cell> cell = carried.size() == 2
                                 ? reader.lstm(next, step.state[carried[1]], step.next[carried[1]])
                                 : reader.gru(next);
  cell = cell || carried.size() == 2 ? cell : reader.simple(next);
  const Expr rows = cell ? find_sequence(*cell, hidden, loop, step) : Expr();
  const auto collects_another = [&](const Expr& list) {
    const std::optional<ListWrite>& write = notes_of(list).write;
    return write && write->item.value() != next.value();
  };
  if (!cell || !rows.is_given() || std::ranges::any_of(step.next, collects_another)) {
    return std::nullopt;
  }
  return run_cell(*cell, hidden, rows, loop, carried);
}

}  // namespace

std::optional<Exprs> as_recurrent_layer(const CountedLoop& loop, const LoopStep& step) {
  std::vector<size_t> carried;
  for (size_t place = 0; place < loop.roles.size(); ++place) {
    if (loop.roles[place] == CountedLoop::Role::Carried) {
      carried.push_back(place);
    }
  }
  if (carried.empty() || carried.size() > 2) {
    return std::nullopt;
  }
  std::optional<Exprs> results = with_states(loop, step, carried);
  return results || carried.size() == 1 ? results
                                        : with_states(loop, step, {carried[1], carried[0]});
}

}  // namespace graftwork::convert
