#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "freeze/evaluate.h"
#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

// Floats are worked on as doubles and then rounded, which for + - * / and square roots gives just
// what their own type would. Integers are worked on as 64 bits, and then wrap as theirs would.
namespace graftwork::freezing {
namespace {

constexpr uint64_t kMostListed = 1024;

template <typename Number>
using Operation = Number (*)(Number, Number);

/// An operation on each pair of elements. One with a single operand gets it twice.
template <typename Number>
class PairwiseSource final : public ByteSource {
 public:
  PairwiseSource(SourcePtr left, SourcePtr right, Operation<Number> operation)
      : ByteSource(left->size()),
        left_(std::move(left)),
        right_(std::move(right)),
        operation_(operation) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t start = offset - offset % sizeof(Number);
    std::vector<Number> left(divide_up(offset + out.size() - start, sizeof(Number)));
    std::vector<Number> right(left.size());
    left_->read(start, std::as_writable_bytes(std::span(left)));
    right_->read(start, std::as_writable_bytes(std::span(right)));
    std::ranges::transform(left, right, left.begin(), operation_);
    copy_overlap(std::as_bytes(std::span(left)), start, out, offset);
  }

  SourcePtr left_;
  SourcePtr right_;
  Operation<Number> operation_;
};

struct Rule {
  Operation<double> on_floats = nullptr;
  Operation<int64_t> on_integers = nullptr;
  bool divides = false;
};

template <typename Function>
constexpr Rule on_both(Function function) {
  return {function, function};
}

template <typename Function>
constexpr Rule wrapping(Function /*function*/) {
  return {
      [](double x, double y) { return Function()(x, y); },
      [](int64_t x, int64_t y) {
        return static_cast<int64_t>(Function()(static_cast<uint64_t>(x), static_cast<uint64_t>(y)));
      }};
}

template <typename Function>
constexpr Rule comparing(Function /*function*/) {
  return on_both(
      []<typename Number>(Number x, Number y) -> Number { return Function()(x, y) ? 1 : 0; });
}

int64_t floor_remainder(int64_t x, int64_t y) { return (x % y + y) % y; }

const std::map<std::string_view, Rule>& elementwise_rules() {
  static const std::map<std::string_view, Rule> table = {
      {"Add", wrapping(std::plus<>())},
      {"AddV2", wrapping(std::plus<>())},
      {"Sub", wrapping(std::minus<>())},
      {"Mul", wrapping(std::multiplies<>())},
      {"Square", wrapping(std::multiplies<>())},
      {"Neg", wrapping([](auto x, auto /*same*/) { return -x; })},
      {"RealDiv", {[](double x, double y) { return x / y; }}},
      {"FloorDiv",
       {nullptr, [](int64_t x, int64_t y) { return (x - floor_remainder(x, y)) / y; }, true}},
      {"FloorMod", {nullptr, floor_remainder, true}},
      {"Maximum", on_both([](auto x, auto y) { return x < y || std::isnan(y) ? y : x; })},
      {"Minimum", on_both([](auto x, auto y) { return y < x || std::isnan(y) ? y : x; })},
      {"Pow", {[](double x, double y) { return std::pow(x, y); }}},
      {"Reciprocal", {[](double x, double /*same*/) { return 1 / x; }}},
      {"Sqrt", {[](double x, double /*same*/) { return std::sqrt(x); }}},
      {"Rsqrt", {[](double x, double /*same*/) { return 1 / std::sqrt(x); }}},
      {"Abs", {[](double x, double /*same*/) { return std::abs(x); }}},
      {"Floor", {[](double x, double /*same*/) { return std::floor(x); }}},
      {"Ceil", {[](double x, double /*same*/) { return std::ceil(x); }}},
      {"Exp", {[](double x, double /*same*/) { return std::exp(x); }}},
      {"Log", {[](double x, double /*same*/) { return std::log(x); }}},
      {"Equal", comparing(std::equal_to<>())},
      {"NotEqual", comparing(std::not_equal_to<>())},
      {"Less", comparing(std::less<>())},
      {"LessEqual", comparing(std::less_equal<>())},
      {"Greater", comparing(std::greater<>())},
      {"GreaterEqual", comparing(std::greater_equal<>())},
      {"LogicalAnd", {nullptr, [](int64_t x, int64_t y) { return x & y; }}},
      {"LogicalOr", {nullptr, [](int64_t x, int64_t y) { return x | y; }}},
      {"LogicalNot", {nullptr, [](int64_t x, int64_t /*same*/) { return 1 - x; }}},
  };
  return table;
}

bool is_whole(DType dtype) {
  return (is_integer(dtype) && dtype != DType::UInt64) || dtype == DType::Bool;
}

Shape broadcast_shapes(Shape left, Shape right) {
  if (left.size() < right.size()) {
    std::swap(left, right);
  }
  right.insert(right.begin(), left.size() - right.size(), 1);
  std::ranges::transform(left, right, left.begin(),
                         [](int64_t x, int64_t y) { return x == 1 ? y : x; });
  return left;
}

template <typename Number>
Tensor apply(Operation<Number> operation, const Operands& operands) {
  const DType dtype = std::is_integral_v<Number> ? DType::Int64 : DType::Float64;
  const Shape shape = broadcast_shapes(operands.front().shape(), operands.back().shape());
  const auto widen = [&](const Tensor& tensor) {
    return cast_tensor(broadcast_tensor(tensor, shape), dtype).source();
  };
  return {dtype, shape,
          std::make_shared<PairwiseSource<Number>>(widen(operands.front()), widen(operands.back()),
                                                   operation)};
}

/// Nothing for a tensor that is large or not of whole numbers.
std::optional<std::vector<int64_t>> listed(const Tensor& tensor) {
  if (!is_whole(tensor.dtype()) || tensor.element_count() > kMostListed) {
    return std::nullopt;
  }
  return cast_tensor(tensor, DType::Int64).leading_integers(kMostListed);
}

std::optional<Tensor> apply_elementwise(const Rule& rule, const Operands& operands) {
  const DType dtype = operands.front().dtype();
  if (kind_of(dtype) == DTypeKind::Float && rule.on_floats != nullptr) {
    return apply(rule.on_floats, operands);
  }
  const auto is_safe_divisor = [](int64_t number) { return number > 0 && number <= INT32_MAX; };
  const std::vector<int64_t> divisors =
      rule.divides ? listed(operands.back()).value_or(std::vector<int64_t>{0})
                   : std::vector<int64_t>();
  if (!is_whole(dtype) || rule.on_integers == nullptr ||
      !std::ranges::all_of(divisors, is_safe_divisor)) {
    return std::nullopt;
  }
  return apply(rule.on_integers, operands);
}

/// Of a short list of whole numbers, as shapes and assertions need.
std::optional<Tensor> reduce_list(const Node& node, const Operands& operands) {
  static const std::map<std::string_view, std::string_view> steps = {
      {"Sum", "Add"},     {"Prod", "Mul"},       {"Max", "Maximum"},
      {"Min", "Minimum"}, {"All", "LogicalAnd"}, {"Any", "LogicalOr"}};
  const auto step = steps.find(node.op.type);
  const std::optional<std::vector<int64_t>> numbers =
      step != steps.end() ? listed(operands[0]) : std::nullopt;
  if (!numbers || numbers->empty()) {
    return std::nullopt;
  }
  const size_t rank = operands[0].shape().size();
  std::vector<size_t> axes;
  for (const int64_t axis : integers_of(operands[1])) {
    axes.push_back(to_axis(axis, rank));
  }
  std::ranges::sort(axes);
  if (axes.size() != rank || std::ranges::adjacent_find(axes) != axes.end()) {
    return std::nullopt;
  }
  const std::vector<int64_t> total = {
      std::accumulate(numbers->begin() + 1, numbers->end(), numbers->front(),
                      elementwise_rules().at(step->second).on_integers)};
  return reshape_tensor(Tensor::from_integers(total),
                        Shape(node.attribute_or<int64_t>("keep_dims", 0) != 0 ? rank : 0, 1));
}

std::optional<Tensor> range(const Operands& operands) {
  const auto is_small_scalar = [](const Tensor& tensor) {
    return is_integer(tensor.dtype()) && tensor.shape().empty() &&
           std::abs(tensor.leading_numbers(1).front()) <= INT32_MAX;
  };
  if (!std::ranges::all_of(operands, is_small_scalar)) {
    return std::nullopt;
  }
  const auto number = [&](size_t slot) {
    return static_cast<int64_t>(operands[slot].leading_numbers(1).front());
  };
  const int64_t step = number(2);
  const int64_t distance = step > 0 ? number(1) - number(0) : number(0) - number(1);
  if (step == 0 || distance < 0 || divide_up(distance, std::abs(step)) > kMostListed) {
    return std::nullopt;
  }
  std::vector<int64_t> numbers;
  for (int64_t done = 0; done < distance; done += std::abs(step)) {
    numbers.push_back(number(0) + (step > 0 ? done : -done));
  }
  return Tensor::from_integers(numbers);
}

}  // namespace

std::optional<Tensor> calculate(const Node& node, const Operands& operands) {
  const auto rule = elementwise_rules().find(node.op.type);
  std::optional<Tensor> wide;
  if (rule != elementwise_rules().end()) {
    wide = apply_elementwise(rule->second, operands);
  } else {
    wide = node.op.type == "Range" ? range(operands) : reduce_list(node, operands);
  }
  return wide ? std::optional(cast_tensor(*wide, tf::to_dtype(tf::type_of(*node.output(0)))))
              : std::nullopt;
}

}  // namespace graftwork::freezing
