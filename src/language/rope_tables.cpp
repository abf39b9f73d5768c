#include <algorithm>
#include <cmath>

#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"
#include "language/blocks.h"

namespace graftwork::language {

using namespace layers;

namespace {

// transformers runs past the context that a config names, so a short one gets room to.
constexpr int64_t kFewestPositions = 4096;

Variable vector_of(Network& network, const std::vector<double>& values) {
  return network.constant(Tensor::from_numbers(DType::Float32, {std::ssize(values)}, values));
}

Variable frequencies_at(const Rope& rope, const Variable& longest) {
  Network network = longest.network();
  Variable usual = vector_of(network, rope.frequencies);
  const auto limit = static_cast<double>(rope.switches_after);
  if (rope.switches_after == 0) {
    return usual;
  }
  if (!rope.long_frequencies.empty()) {
    return network.op("Where", {longest > limit, vector_of(network, rope.long_frequencies), usual});
  }
  // The base grows so that the slowest wave is slowed by `stretch`, and the fastest not at all.
  const Variable beyond = relu(cast(longest, DType::Float32) / limit - 1);
  const Variable stretch = beyond * rope.dynamic_factor + 1;
  std::vector<double> powers(rope.frequencies.size());
  for (size_t pair = 1; pair < powers.size(); ++pair) {
    powers[pair] = -static_cast<double>(pair) / static_cast<double>(powers.size() - 1);
  }
  return usual * power(stretch, vector_of(network, powers));
}

/// `places` are float32, and end in an axis of 1.
RotaryTable computed_table(const Rope& rope, const Variable& places, const Variable& longest,
                           DType dtype) {
  const Variable angles = places * frequencies_at(rope, longest);
  const auto wave = [&](const char* type) {
    const Variable values = places.network().op(type, {angles});
    return cast(rope.amplitude != 1 ? values * rope.amplitude : values, dtype);
  };
  return {wave("Cos"), wave("Sin")};
}

/// The angles are rounded to float32, as transformers' are.
Tensor stored_wave(const Rope& rope, int64_t positions, bool is_sine, DType dtype) {
  const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
    std::vector<float> values;
    for (uint64_t position = first; position < first + count; ++position) {
      for (const double frequency : rope.frequencies) {
        const float angle = static_cast<float>(position) * static_cast<float>(frequency);
        values.push_back(static_cast<float>(rope.amplitude) *
                         (is_sine ? std::sin(angle) : std::cos(angle)));
      }
    }
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  };
  const int64_t pairs = std::ssize(rope.frequencies);
  return cast_tensor({DType::Float32,
                      {positions, pairs},
                      std::make_shared<RowSource>(positions, pairs * sizeof(float), make)},
                     dtype);
}

}  // namespace

RotaryTable table_at(const Rope& rope, const Variable& positions, const Variable& longest,
                     DType dtype) {
  const Variable places = cast(positions, DType::Float32);
  return computed_table(rope, subscript(places, {Ellipsis(), NewAxis(), NewAxis()}), longest,
                        dtype);
}

RotaryTable whole_table(const Rope& rope, int64_t context, const Variable& total,
                        const Variable& longest, DType dtype) {
  Network network = total.network();
  if (rope.switches_after == 0) {
    const int64_t positions = std::max(context, kFewestPositions);
    return {network.constant(stored_wave(rope, positions, false, dtype)),
            network.constant(stored_wave(rope, positions, true, dtype))};
  }
  const Variable places = network.op(
      "Range", {network.scalar(0, DType::Int64), total, network.scalar(1, DType::Int64)});
  return computed_table(rope, subscript(cast(places, DType::Float32), {Ellipsis(), NewAxis()}),
                        longest, dtype);
}

}  // namespace graftwork::language
