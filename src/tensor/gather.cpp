#include "tensor/gather.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "internal/base/scratch.h"
#include "internal/kernels/transpose.h"
#include "tensor/derived_source.h"

namespace graftwork {
namespace {

constexpr int64_t kStageBytes = int64_t{384} << 10;

// The output is written in runs of at least this many elements, so that cache lines fill at once.
constexpr int64_t kShortestRun = 64;

/// Calls `visit(from, to)` with the offsets of each position on `axes`.
template <typename Visit>
void for_each_position(std::span<const GatherAxis> axes, int64_t from, int64_t to,
                       const Visit& visit) {
  if (axes.empty()) {
    visit(from, to);
    return;
  }
  const GatherAxis axis = axes.front();
  for (int64_t index = 0; index < axis.length; ++index) {
    for_each_position(axes.subspan(1), from + index * axis.from, to + index * axis.to, visit);
  }
}

/// How a box gets from the source to the buffer, and from there to the output.
struct Staging {
  GatherBox reads;  ///< One run at each position.
  int64_t run_length = 1;
  int64_t length = 1;  ///< Of the buffer.
  GatherBox copy;
};

Staging plan_staging(const GatherBox& box, int64_t width) {
  std::vector<size_t> order(box.axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t axis) { return std::abs(box.axes[axis].from); });

  Staging plan = {.reads = {.first = box.first}, .copy = {.axes = box.axes}};
  for (const size_t index : order) {
    const GatherAxis& axis = box.axes[index];
    const int64_t gap = std::abs(axis.from) - plan.run_length;
    if (axis.length == 1 || (plan.reads.axes.empty() && gap <= kLargestGap / width)) {
      const int64_t reach = (axis.length - 1) * axis.from;
      plan.run_length += std::abs(reach);
      plan.length += std::abs(reach);
      plan.reads.first += std::min<int64_t>(reach, 0);
      plan.copy.first -= std::min<int64_t>(reach, 0);
    } else {
      plan.reads.axes.insert(plan.reads.axes.begin(), {axis.length, axis.from, plan.length});
      plan.copy.axes[index].from = plan.length;
      plan.length *= axis.length;
    }
  }
  return plan;
}

void copy_run(const GatherAxis& run, size_t width, const std::byte* from, std::byte* to) {
  const size_t size = run.length * width;
  if (run.from == 1) {
    std::memcpy(to, from, size);
  } else if (run.from == 0) {
    std::memcpy(to, from, width);
    for (size_t done = width; done < size; done *= 2) {
      std::memcpy(to + done, to, std::min(done, size - done));
    }
  } else {
    const int64_t pitch = run.from * static_cast<int64_t>(width);
    with_constant_width(width, [=, length = run.length](auto bytes) {
      for (int64_t index = 0; index < length; ++index) {
        std::memcpy(to + index * bytes, from + index * pitch, bytes);
      }
    });
  }
}

void copy_box(GatherBox box, size_t width, const std::byte* from, std::byte* to) {
  const GatherAxis last = box.axes.back();
  box.axes.pop_back();
  const auto along = std::ranges::find(box.axes, 1, &GatherAxis::from);
  if (last.from <= 1 || along == box.axes.end()) {
    for_each_position(box.axes, box.first, 0, [&](int64_t source, int64_t target) {
      copy_run(last, width, from + source * width, to + target * width);
    });
    return;
  }
  const GatherAxis columns = *along;
  box.axes.erase(along);
  for_each_position(box.axes, box.first, 0, [&](int64_t source, int64_t target) {
    kernels::transpose({.element_bytes = width,
                        .rows = static_cast<size_t>(last.length),
                        .columns = static_cast<size_t>(columns.length),
                        .from = from + source * width,
                        .from_pitch = last.from * width,
                        .to = to + target * width,
                        .to_pitch = columns.to * width});
  });
}

/// The axis with the longest steps, which keeps the reads long, unless that shortens the writes.
GatherAxis& axis_to_split(GatherBox& box) {
  return *std::ranges::max_element(box.axes, {}, [&](const GatherAxis& axis) {
    const bool splits = axis.length > 1 && axis.from != 0;
    const bool is_short_run = &axis == &box.axes.back() && axis.length <= kShortestRun;
    return std::tuple(splits, !is_short_run, std::abs(axis.from));
  });
}

}  // namespace

void gather(const ByteSource& source, size_t width, const GatherBox& box, Bytes out) {
  const Staging plan = plan_staging(box, static_cast<int64_t>(width));
  if (plan.length > kStageBytes / static_cast<int64_t>(width)) {
    GatherBox part = box;
    GatherAxis& axis = axis_to_split(part);
    const int64_t length = axis.length;
    const int64_t unit = length > kShortestRun ? kShortestRun : 1;
    const int64_t half = std::max(length / 2 / unit * unit, unit);
    axis.length = half;
    gather(source, width, part, out);
    axis.length = length - half;
    part.first += half * axis.from;
    gather(source, width, part, out.subspan(half * axis.to * width));
    return;
  }
  const Scratch stage(plan.length * width);
  for_each_position(plan.reads.axes, plan.reads.first, 0, [&](int64_t from, int64_t to) {
    source.read(from * width, stage.bytes().subspan(to * width, plan.run_length * width));
  });
  copy_box(plan.copy, width, stage.bytes().data(), out.data());
}

}  // namespace graftwork
