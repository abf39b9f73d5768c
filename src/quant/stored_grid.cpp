#include "internal/quant/stored_grid.h"

#include <cstring>

#include "internal/base/checked.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/window.h"
#include "quant/parts.h"

namespace graftwork::quant {

StoredGrid StoredGrid::in_groups_of(int64_t size) const {
  const uint64_t old_groups = steps.shape()[1];
  const uint64_t groups = divide_up(values.shape()[1], size);
  const uint64_t repeats = group != 0 ? group / size : groups;
  const auto repeated = [&](const Tensor& old) {
    const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
      const Window window(*old.source(), 4 * first * old_groups, 4 * count * old_groups);
      for (uint64_t index = 0; index < count * groups; ++index) {
        const uint64_t from = index / groups * old_groups + index % groups / repeats;
        std::memcpy(&out[4 * index], &window.bytes()[4 * from], 4);
      }
    };
    return Tensor(DType::Float32, {old.shape()[0], static_cast<int64_t>(groups)},
                  std::make_shared<RowSource>(old.shape()[0], 4 * groups, make));
  };
  if (size == group) {
    return *this;
  }
  return {bits,   is_float8,       size,
          values, repeated(steps), zeros ? std::optional(repeated(*zeros)) : std::nullopt};
}

StoredGrids find_stored_grids(const Checkpoint& checkpoint) {
  StoredGrids grids;
  for (const StoredMatrix& stored : find_stored_matrices(checkpoint)) {
    if (std::optional<StoredGrid> grid = grid_of(stored, checkpoint.tensors)) {
      grids.emplace(stored.name, std::move(*grid));
    }
  }
  return grids;
}

std::optional<StoredGrid> join_grids(
    std::span<const StoredGrid> grids,
    const std::function<Tensor(const std::vector<Tensor>&)>& join) {
  const auto kind_of = [](const StoredGrid& grid) {
    return std::tuple(grid.bits, grid.is_float8, grid.group, grid.zeros.has_value());
  };
  std::vector<Tensor> values;
  std::vector<Tensor> steps;
  std::vector<Tensor> zeros;
  for (const StoredGrid& grid : grids) {
    if (kind_of(grid) != kind_of(grids.front())) {
      return std::nullopt;
    }
    values.push_back(grid.values);
    steps.push_back(grid.steps);
    zeros.push_back(grid.zeros.value_or(Tensor()));
  }
  StoredGrid joined = grids.front();
  joined.values = join(values);
  joined.steps = join(steps);
  joined.zeros = joined.zeros ? std::optional(join(zeros)) : std::nullopt;
  return joined;
}

}  // namespace graftwork::quant
