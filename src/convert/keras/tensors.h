#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graftwork/network/layers.h"

// Small steps that many layers share, for any opset from 13 on.
namespace graftwork::keras {

/// An operator of the first input's network.
Variable op(const std::string& type, const std::vector<Variable>& inputs,
            const std::vector<Attribute>& attributes = {});

/// A float32 scalar in the network of `neighbour`.
Variable real(const Variable& neighbour, double value);
Variable to_float(const Variable& x);

/// A lazy float32 tensor of one value.
Tensor filled(const Shape& shape, double value);

size_t rank_of(const Variable& x);
void require_rank(const Variable& x, size_t rank);
void require_float(const Variable& x);

/// Counted from the front. Throws if there is no such axis.
int64_t positive_axis(int64_t axis, size_t rank);

/// Sorted too. Throws if one is there twice.
Shape positive_axes(const Shape& axes, size_t rank);

/// `first`, `first + 1` and so on, before `end`.
Shape axes_between(size_t first, size_t end);

/// -1 if it is not fixed.
int64_t fixed_size(const Variable& x, int64_t axis);

/// A size: a number, or an int64 vector of one element if it is only known when the model runs.
using Extent = std::variant<int64_t, Variable>;

std::vector<Extent> extents_of(const Variable& x, size_t first_axis, size_t end_axis);
Variable shape_vector(Network& network, const std::vector<Extent>& extents);
Variable reshape_to(const Variable& x, const std::vector<Extent>& extents);

/// The variable itself if the axis is there already.
Variable move_axis(const Variable& x, int64_t from, int64_t to);

/// Applies `build`, which wants the channels second, to a tensor of either layout.
Variable with_channels_first(const Variable& x, bool is_channels_first,
                             const std::function<Variable(const Variable&)>& build);

Variable unsqueeze(const Variable& x, const Shape& axes);
Variable squeeze(const Variable& x, const Shape& axes);
Variable concatenate(const std::vector<Variable>& parts, int64_t axis);
Variable slice(const Variable& x, const Shape& starts, const Shape& ends, const Shape& axes,
               const Shape& steps = {});
Variable reverse(const Variable& x, int64_t axis);

/// `type` is "ReduceSum" or the like. With no axes, it is the variable itself.
Variable reduce(const std::string& type, const Variable& x, const Shape& axes, bool keeps_axes);

/// Of bool: whether any element along the axes is true.
Variable reduce_any(const Variable& x, const Shape& axes, bool keeps_axes);

/// x / sqrt(max(sum(x^2), floor)).
Variable unit_norm(const Variable& x, const Shape& axes, double floor);

/// `x` where the mask is true and `fill` elsewhere.
Variable keep_where(const Variable& mask, const Variable& x, double fill);

/// Either mask may be missing, and then the result is the other.
Variable both(const Variable& left, const Variable& right);

}  // namespace graftwork::keras
