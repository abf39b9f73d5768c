#include "analysis/operand_sizes.h"

#include <fmt/format.h>

#include <numeric>

#include "internal/analysis/weights.h"

namespace graftwork::analysis {
namespace {

class OperandSizes {
 public:
  OperandSizes(const Node& node, const Inference& facts) : node_(&node), facts_(&facts) {}

  const std::string& conflict() const { return conflict_; }

  /// Negative if it is not known.
  int64_t rank(size_t slot) const {
    const auto& shape = type(slot).shape;
    return shape ? std::ssize(*shape) : -1;
  }

  std::optional<int64_t> size(size_t slot, int64_t axis) const {
    const auto& shape = type(slot).shape;
    return shape && axis >= 0 && axis < std::ssize(*shape) ? (*shape)[axis].size : std::nullopt;
  }

  struct Axis {
    size_t slot = 0;
    int64_t index = 0;
  };

  /// Notes a conflict if both sizes are known and `fit` refuses them.
  template <typename Fit = std::equal_to<>>
  void compare(Axis left, Axis right, const Fit& fit = {}) {
    const std::optional<int64_t> one = size(left.slot, left.index);
    const std::optional<int64_t> other = size(right.slot, right.index);
    if (one && other && !fit(*one, *other) && conflict_.empty()) {
      conflict_ = fmt::format("{} does not fit {}", format_type(declarable(type(left.slot))),
                              format_type(declarable(type(right.slot))));
    }
  }

  void require_broadcast(Axis data, Axis operand) {
    compare(data, operand, [](int64_t whole, int64_t part) { return part == whole || part == 1; });
  }

 private:
  const ValueType& type(size_t slot) const { return facts_->fact(node_->input(slot)).type; }

  const Node* node_;
  const Inference* facts_;
  std::string conflict_;
};

void check_gemm(const Node& node, OperandSizes& sizes) {
  const int64_t rows = sums_last_axis(node, 0) ? 0 : 1;
  const int64_t columns = sums_last_axis(node, 1) ? 0 : 1;
  sizes.compare({0, 1 - rows}, {1, 1 - columns});
  sizes.require_broadcast({0, rows}, {2, sizes.rank(2) - 2});
  sizes.require_broadcast({1, columns}, {2, sizes.rank(2) - 1});
}

void check_recurrence(const Node& node, OperandSizes& sizes) {
  const int64_t batch = node.attribute_or<int64_t>("layout", 0) != 0 ? 0 : 1;
  sizes.compare({0, 2}, {1, 2});
  sizes.compare({0, batch}, {4, 0});
  sizes.compare({0, batch}, {5, batch});
  sizes.compare({0, batch}, {6, batch});
}

void check_elements(const Node& node, OperandSizes& sizes) {
  const auto along = node.attribute_or<int64_t>("axis", 0);
  for (int64_t axis = 0; axis < sizes.rank(0); ++axis) {
    if (axis != along && axis != along + sizes.rank(0)) {
      sizes.compare({0, axis}, {1, axis}, std::greater_equal<>());
    }
    sizes.compare({1, axis}, {2, axis});
  }
}

void check_scatter(OperandSizes& sizes) {
  const int64_t leading = sizes.rank(1) - 1;
  for (int64_t axis = 0; leading >= 0 && axis < sizes.rank(2); ++axis) {
    const int64_t own = sizes.rank(0) - sizes.rank(2) + axis;
    sizes.compare(axis < leading ? OperandSizes::Axis{1, axis} : OperandSizes::Axis{0, own},
                  {2, axis});
  }
}

std::string find_reshape_conflict(const Node& node, const Inference& facts) {
  const auto count = [](const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
  };
  const std::optional<Shape> from = facts.fact(node.input(0)).type.fixed_shape();
  const std::optional<Shape> to = facts.fact(node.output(0)).type.fixed_shape();
  return from && to && count(*from) != count(*to)
             ? format_shape(*from) + " cannot be reshaped to " + format_shape(*to)
             : "";
}

}  // namespace

std::string find_size_conflict(const Node& node, const Inference& facts) {
  if (node.is("Reshape")) {
    return find_reshape_conflict(node, facts);
  }
  OperandSizes sizes(node, facts);
  if (node.is("Conv") || node.is("ConvInteger") || node.is("QLinearConv")) {
    const auto groups = std::max<int64_t>(node.attribute_or<int64_t>("group", 1), 1);
    sizes.compare({0, 1}, {node.is("QLinearConv") ? 3U : 1U, 1}, [&](int64_t all, int64_t each) {
      return all % groups == 0 && all / groups == each;
    });
  } else if (node.is("ConvTranspose") || node.is("InstanceNormalization") ||
             node.is("BatchNormalization")) {
    sizes.compare({0, 1}, {1, 0});
  } else if (node.is("Gemm") && sizes.rank(0) == 2) {
    check_gemm(node, sizes);
  } else if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) {
    check_recurrence(node, sizes);
  } else if (node.is("LayerNormalization") || node.is("RMSNormalization") || node.is("PRelu")) {
    for (int64_t back = 1; back <= sizes.rank(1); ++back) {
      sizes.require_broadcast({0, sizes.rank(0) - back}, {1, sizes.rank(1) - back});
    }
  } else if (node.is("GatherElements") || node.is("ScatterElements")) {
    check_elements(node, sizes);
  } else if (node.is("ScatterND")) {
    check_scatter(sizes);
  } else if (node.is("GridSample")) {
    sizes.compare({0, 0}, {1, 0});
  }
  return sizes.conflict();
}

}  // namespace graftwork::analysis
