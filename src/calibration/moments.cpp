#include "calibration/moments.h"

#include <algorithm>
#include <cmath>

#include "internal/base/text.h"

namespace graftwork::calibration {
namespace {

constexpr int64_t kPatchesAtOnce = 1024;

/// How a convolution's window moves along one axis.
struct Sweep {
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  int64_t steps;
};

std::vector<Sweep> sweeps_of(const Layer& layer, const Shape& input) {
  const Node& node = *layer.node;
  const size_t rank = layer.kernel.size();
  const Shape pads = node.attribute_or("pads", Shape(2 * rank));
  const auto padding = node.attribute_or<std::string>("auto_pad", "NOTSET");
  std::vector<Sweep> sweeps;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t size = input.at(axis + 2);
    const int64_t stride = node.attribute_or("strides", Shape(rank, 1)).at(axis);
    const int64_t dilation = node.attribute_or("dilations", Shape(rank, 1)).at(axis);
    const int64_t reach = (layer.kernel[axis] - 1) * dilation + 1;
    int64_t before = pads.at(axis);
    int64_t total = before + pads.at(axis + rank);
    if (padding.starts_with("SAME")) {
      total = std::max<int64_t>(reach - 1 - (size - 1) % stride, 0);
      before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    sweeps.push_back({size, stride, dilation, before, (size + total - reach) / stride + 1});
  }
  return sweeps;
}

/// For each place in the kernel and each step, the element of a channel that they meet; -1 for
/// padding.
std::vector<Shape> sources_of(const Layer& layer, const Shape& input) {
  std::vector<Shape> sources = {{0}};
  size_t axis = 0;
  for (const Sweep& sweep : sweeps_of(layer, input)) {
    std::vector<Shape> longer;
    for (const Shape& outer : sources) {
      for (int64_t tap = 0; tap < layer.kernel[axis]; ++tap) {
        Shape& inner = longer.emplace_back();
        for (size_t index = 0; index < outer.size() * sweep.steps; ++index) {
          const int64_t start = outer[index / sweep.steps];
          const int64_t place = static_cast<int64_t>(index % sweep.steps) * sweep.stride +
                                tap * sweep.dilation - sweep.pad;
          inner.push_back(
              start < 0 || place < 0 || place >= sweep.size ? -1 : start * sweep.size + place);
        }
      }
    }
    sources = std::move(longer);
    ++axis;
  }
  return sources;
}

/// `channels` are one group's of one sample. A patch is a column, with its channels innermost.
void add_patches(const Block& channels, const std::vector<Shape>& sources, const Block& sum,
                 Floats& storage) {
  const auto steps = std::ssize(sources.front());
  for (int64_t first = 0; first < steps; first += kPatchesAtOnce) {
    const int64_t count = std::min(kPatchesAtOnce, steps - first);
    storage.resize(sum.rows * count);
    const Block patches = as_block(storage, count);
    for (int64_t feature = 0; feature < sum.rows; ++feature) {
      const float* const channel = channels.row(feature % channels.rows);
      const auto places = sources[feature / channels.rows].begin() + first;
      std::transform(places, places + count, patches.row(feature),
                     [&](int64_t place) { return place < 0 ? 0 : channel[place]; });
    }
    add_outer_products(patches, true, sum);
  }
}

Error misfit(const Layer& layer, const Shape& shape) {
  return {ErrorCode::InvalidInput,
          "cannot take an input of " + format_shape(shape),
          {},
          describe(*layer.node)};
}

void add_convolution(const Layer& layer, Floats& input, const Shape& shape, const Block& sums) {
  const int64_t width = layer.input_width();
  const int64_t channels = width / static_cast<int64_t>(count_elements(layer.kernel));
  if (shape.size() != layer.kernel.size() + 2 || shape[1] != channels * layer.groups ||
      std::ranges::any_of(sweeps_of(layer, shape),
                          [](const Sweep& sweep) { return sweep.steps < 1; })) {
    throw misfit(layer, shape);
  }
  const std::vector<Shape> sources = sources_of(layer, shape);
  const Block planes = as_block(input, std::ssize(input) / (shape[0] * shape[1]));
  Floats storage;
  for (int64_t part = 0; part < shape[0] * layer.groups; ++part) {
    add_patches(planes.part(part * channels, 0, channels, planes.columns), sources,
                sums.part(part % layer.groups * width, 0, width, width), storage);
  }
}

void add_product(const Layer& layer, Floats& input, const Shape& shape, const Block& sum) {
  const int64_t width = layer.input_width();
  const bool sums_last = layer.sums_last_axis || shape.size() == 1;
  if (shape.empty() || shape[shape.size() - (sums_last ? 1 : 2)] != width) {
    throw misfit(layer, shape);
  }
  const Block rows = as_block(input, shape.back());
  if (sums_last) {
    add_outer_products(rows, false, sum);
    return;
  }
  for (int64_t first = 0; first < rows.rows; first += width) {
    add_outer_products(rows.part(first, 0, width, rows.columns), true, sum);
  }
}

Floats zero_moments(const Layer& layer) {
  const uint64_t count = count_elements({layer.groups, layer.input_width(), layer.input_width()});
  try {
    return Floats(count);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::LimitExceeded,
                "needs " + format_bytes(count * sizeof(float)) +
                    " of memory for its statistics; leave it out with --exclude",
                {}, describe("tensor", layer.entry.tensor.name));
  }
}

}  // namespace

Floats second_moments(const Layer& layer, const std::vector<Tensor>& batches,
                      const std::function<void()>& after_batch) {
  const int64_t width = layer.input_width();
  Floats moments = zero_moments(layer);
  const Block sums = as_block(moments, width);
  for (const Tensor& batch : batches) {
    if (Floats input = floats_of(batch); !input.empty()) {
      (layer.kernel.empty() ? add_product : add_convolution)(layer, input, batch.shape(), sums);
    }
    after_batch();
  }
  for (int64_t row = 0; row < sums.rows; ++row) {
    const int64_t own = row % width;
    if (!std::isfinite(sums.row(row)[own])) {
      throw Error(ErrorCode::InvalidInput,
                  "gets NaN, infinite or huge values from the calibration samples", {},
                  describe(*layer.node));
    }
    for (int64_t column = 0; column < own; ++column) {
      sums.row(row)[column] = sums.row(row - own + column)[own];
    }
  }
  return moments;
}

bool share_moments(const Layer& one, const Layer& other) {
  return one.input == other.input && one.kernel.empty() && other.kernel.empty() &&
         one.sums_last_axis == other.sums_last_axis && one.input_width() == other.input_width();
}

}  // namespace graftwork::calibration
