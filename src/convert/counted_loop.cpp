#include "convert/counted_loop.h"

#include <algorithm>

#include "convert/control_flow.h"
#include "convert/lists.h"
#include "internal/surgery/queries.h"

namespace graftwork::convert {
namespace {

using Role = CountedLoop::Role;

bool is_scalar_of(const Expr& x, double number) {
  return x.is_given() && is_integer(x.dtype()) && x.has_rank() && x.rank() == 0 && x.constant() &&
         x.number() == number;
}

bool is_counter(const Expr& initial, const Expr& state, const Expr& next) {
  return is_scalar_of(initial, 0) &&
         std::ranges::any_of(rules::either_order(next, "Add"), [&](const auto& terms) {
           return terms.first.value() == state.value() && is_scalar_of(terms.second, 1);
         });
}

bool is_among_counters(const Expr& x, const Exprs& values, const CountedLoop& loop) {
  const auto found = std::ranges::find(values, x.value(), &Expr::value);
  return found != values.end() && loop.roles[found - values.begin()] == Role::Counter;
}

/// False unless the condition is that counters are below values that the loop does not change.
bool add_limits(const Expr& condition, const LoopStep& step, CountedLoop& loop) {
  if (rules::made_by(condition, "And") != nullptr) {
    return add_limits(rules::operand(condition, 0), step, loop) &&
           add_limits(rules::operand(condition, 1), step, loop);
  }
  if (rules::made_by(condition, "Less") == nullptr ||
      !is_among_counters(rules::operand(condition, 0), step.next, loop)) {
    return false;
  }
  const Expr limit = rules::operand(condition, 1);
  if (&limit.value()->graph() == &condition.value()->graph() || !limit.has_rank() ||
      limit.rank() != 0) {
    return false;
  }
  if (std::ranges::count(loop.limits, limit.value(), &Expr::value) == 0) {
    loop.limits.push_back(limit);
  }
  return true;
}

Role role_of_list(size_t index, const LoopStep& step, const CountedLoop& loop, bool is_stacked) {
  const Expr& blanks = notes_of(loop.initial[index]).blank_count;
  const std::optional<ListWrite>& write = notes_of(step.next[index]).write;
  if (!blanks.is_given() || !write || write->list.value() != step.state[index].value() ||
      write->list.value()->uses().size() != write->uses || !rules::has_one_use(step.next[index]) ||
      !(is_stacked || is_fixed(tf::to_partial_shape(write->item.type()))) ||
      !write->item.has_rank()) {
    return Role::Carried;
  }
  if (write->index.is_given() ? is_among_counters(write->index, step.state, loop)
                              : is_scalar_of(blanks, 0)) {
    return Role::EveryItem;
  }
  return is_scalar_of(write->index, 0) && is_scalar_of(blanks, 1) ? Role::LastItem : Role::Carried;
}

bool is_collected(Role role) { return role == Role::EveryItem || role == Role::LastItem; }

/// Elements that were never written are zeros.
Expr padded_to(const Expr& rows, const Expr& count) {
  const Expr missing = maximum(as_int64(count) - size_of(rows, 0), 0);
  Shape shape = partial_shape(rows);
  shape.front() = -1;
  return with_shape(concat({rows, expand(rows.like(0), concat({missing, sizes_of(rows, 1)}))}),
                    shape);
}

}  // namespace

Expr CountedLoop::count() const {
  Expr least = limits.front();
  for (const Expr& limit : std::span(limits).subspan(1)) {
    least = minimum(least, cast(limit, least.dtype()));
  }
  return as_int64(maximum(least, 0));
}

bool are_known_equal(const Expr& one, const Expr& other) {
  const auto symbol_of = [](const Expr& x) {
    const auto& elements = x.builder().fact(x.value()).elements;
    return elements && elements->size() == 1 ? elements->front().symbol : "";
  };
  return one.value() == other.value() || (one.element(0) && one.element(0) == other.element(0)) ||
         (!symbol_of(one).empty() && symbol_of(one) == symbol_of(other));
}

bool CountedLoop::takes_steps(const Expr& number) const {
  return std::ranges::all_of(limits,
                             [&](const Expr& limit) { return are_known_equal(limit, number); });
}

std::optional<CountedLoop> find_counted_loop(const Exprs& initial, const LoopStep& step,
                                             const std::vector<bool>& is_stacked) {
  CountedLoop loop = {initial};
  for (size_t index = 0; index < initial.size(); ++index) {
    loop.roles.push_back(is_counter(initial[index], step.state[index], step.next[index])
                             ? Role::Counter
                             : Role::Carried);
  }
  for (size_t index = 0; index < initial.size(); ++index) {
    if (list_info(initial[index])) {
      loop.roles[index] =
          role_of_list(index, step, loop, index < is_stacked.size() && is_stacked[index]);
    }
  }
  return add_limits(step.goes_on, step, loop) ? std::optional(loop) : std::nullopt;
}

Exprs run_counted_loop(const CountedLoop& loop, const Builder::BuildBody& step) {
  std::vector<size_t> places;  // Of the states that the Loop gives: the carried ones first.
  Exprs carried;
  for (size_t index = 0; index < loop.roles.size(); ++index) {
    if (loop.roles[index] == Role::Carried) {
      places.insert(places.begin() + std::ssize(carried), index);
      carried.push_back(loop.initial[index]);
    } else if (is_collected(loop.roles[index])) {
      places.push_back(index);
    }
  }
  Exprs results(loop.roles.size());
  if (places.empty()) {
    return results;
  }
  const Exprs outputs = make_for(loop.count(), carried, [&](const Expr& time, const Exprs& given) {
    Exprs state = loop.initial;
    for (size_t index = 0, next = 0; index < state.size(); ++index) {
      if (loop.roles[index] == Role::Counter) {
        state[index] = cast(as_scalar(time), state[index].dtype());
      } else if (loop.roles[index] == Role::Carried) {
        state[index] = given[next++];
      }
    }
    const Exprs next = step(state);
    Exprs own;
    for (const size_t place : places) {
      own.push_back(is_collected(loop.roles[place])
                        ? notes_of(next[place]).write.value_or(ListWrite()).item
                        : next[place]);
    }
    return own;
  });
  for (size_t index = 0; index < places.size(); ++index) {
    const size_t place = places[index];
    results[place] = loop.roles[place] == Role::LastItem
                         ? padded_to(slice(outputs[index], 0, -1), outputs[index].scalar(1))
                         : outputs[index];
  }
  return results;
}

Exprs complete_results(const CountedLoop& loop, Exprs results) {
  for (size_t index = 0; index < results.size(); ++index) {
    const Expr& initial = loop.initial[index];
    Expr& result = results[index];
    if (loop.roles[index] == Role::Counter) {
      result = cast(loop.count(), initial.dtype());
    } else if (is_collected(loop.roles[index])) {
      const Expr blanks = notes_of(initial).blank_count;
      const bool is_last = loop.roles[index] == Role::LastItem;
      const bool is_full = is_last || is_scalar_of(blanks, 0) || loop.takes_steps(blanks);
      result = is_full ? result : padded_to(result, blanks);
      Shape shape(result.rank(), -1);
      shape.front() = is_scalar_of(blanks, 0) || !is_full ? -1 : blanks.element(0).value_or(-1);
      result = unstack(with_shape(result, shape), list_info(initial));
    }
  }
  return results;
}

}  // namespace graftwork::convert
