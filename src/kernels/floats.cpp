#include "internal/kernels/floats.h"

#include <cstring>

#include <hwy/highway.h>

#include "internal/base/scratch.h"
#include "kernels/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graftwork::kernels::HWY_NAMESPACE {
namespace {

void widen_on_target(FloatFormat format, ConstBytes from, std::span<float> to) {
  for_each_vector(to.size(), [=](size_t index, size_t lanes) HWY_ATTR {
    const auto halves = load_at_most(Halves(), &from[2 * index], 2 * lanes);
    const auto values =
        format == FloatFormat::Float16
            ? from_float16(halves)
            : hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
    store_lanes(values, &to[index], lanes);
  });
}

void narrow_on_target(std::span<const float> from, FloatFormat format, Bytes to) {
  for_each_vector(from.size(), [=](size_t index, size_t lanes) HWY_ATTR {
    const auto values = load_floats(&from[index], lanes);
    const auto halves = format == FloatFormat::Float16
                            ? hn::BitCast(Halves(), hn::DemoteTo(Float16s(), values))
                            : to_bfloat16(values);
    store_at_most(halves, &to[2 * index], 2 * lanes);
  });
}

uint64_t clamp_on_target(std::span<float> values, float limit) {
  uint64_t count = 0;
  for_each_vector(values.size(), [=, &count](size_t index, size_t lanes) HWY_ATTR {
    const Floats floats;
    const auto bound = hn::Set(floats, limit);
    const auto vector = hn::LoadN(floats, &values[index], lanes);
    const auto outside = hn::And(hn::Gt(hn::Abs(vector), bound), hn::IsFinite(vector));
    if (!hn::AllFalse(floats, outside)) {
      count += hn::CountTrue(floats, outside);
      const auto clamped = hn::IfThenElse(outside, hn::CopySign(bound, vector), vector);
      hn::StoreN(clamped, floats, &values[index], lanes);
    }
  });
  return count;
}

void multiply_on_target(std::span<float> values, std::span<const float> factors) {
  for_each_vector(values.size(), [=](size_t index, size_t lanes) HWY_ATTR {
    const Floats floats;
    const auto factor = factors.size() == 1 ? hn::Set(floats, factors[0])
                                            : hn::LoadN(floats, &factors[index], lanes);
    const auto product = hn::Mul(hn::LoadN(floats, &values[index], lanes), factor);
    hn::StoreN(product, floats, &values[index], lanes);
  });
}

void add_product_on_target(std::span<const float> weights, std::span<const float> rows,
                           std::span<float> sums) {
  const Floats floats;
  const size_t width = sums.size();
  // Four sums at once, since each has to wait for its last addition.
  const size_t lanes = hn::Lanes(floats);
  size_t done = 0;
  for (; done + 4 * lanes <= width; done += 4 * lanes) {
    auto first = hn::LoadU(floats, &sums[done]);
    auto second = hn::LoadU(floats, &sums[done + lanes]);
    auto third = hn::LoadU(floats, &sums[done + 2 * lanes]);
    auto fourth = hn::LoadU(floats, &sums[done + 3 * lanes]);
    for (size_t row = 0; row < weights.size(); ++row) {
      const auto weight = hn::Set(floats, weights[row]);
      const float* const from = &rows[row * width + done];
      first = hn::Add(first, hn::Mul(weight, hn::LoadU(floats, from)));
      second = hn::Add(second, hn::Mul(weight, hn::LoadU(floats, from + lanes)));
      third = hn::Add(third, hn::Mul(weight, hn::LoadU(floats, from + 2 * lanes)));
      fourth = hn::Add(fourth, hn::Mul(weight, hn::LoadU(floats, from + 3 * lanes)));
    }
    hn::StoreU(first, floats, &sums[done]);
    hn::StoreU(second, floats, &sums[done + lanes]);
    hn::StoreU(third, floats, &sums[done + 2 * lanes]);
    hn::StoreU(fourth, floats, &sums[done + 3 * lanes]);
  }
  for (; done < width; ++done) {
    for (size_t row = 0; row < weights.size(); ++row) {
      sums[done] += weights[row] * rows[row * width + done];
    }
  }
}

}  // namespace
}  // namespace graftwork::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graftwork::kernels {

HWY_EXPORT(widen_on_target);
HWY_EXPORT(narrow_on_target);
HWY_EXPORT(clamp_on_target);
HWY_EXPORT(multiply_on_target);
HWY_EXPORT(add_product_on_target);

void widen_floats(FloatFormat format, ConstBytes from, std::span<float> to) {
  if (format == FloatFormat::Float32) {
    copy_overlap(from, 0, std::as_writable_bytes(to), 0);
  } else {
    HWY_DYNAMIC_DISPATCH(widen_on_target)(format, from, to);
  }
}

void narrow_floats(std::span<const float> from, FloatFormat format, Bytes to) {
  if (format == FloatFormat::Float32) {
    copy_overlap(std::as_bytes(from), 0, to, 0);
  } else {
    HWY_DYNAMIC_DISPATCH(narrow_on_target)(from, format, to);
  }
}

uint64_t clamp_floats(std::span<float> values, float limit) {
  return HWY_DYNAMIC_DISPATCH(clamp_on_target)(values, limit);
}

void multiply_floats(std::span<float> values, std::span<const float> factors) {
  HWY_DYNAMIC_DISPATCH(multiply_on_target)(values, factors);
}

void add_weighted_rows(std::span<const float> weights, std::span<const float> rows,
                       std::span<float> sums) {
  HWY_DYNAMIC_DISPATCH(add_product_on_target)(weights, rows, sums);
}

}  // namespace graftwork::kernels
#endif
