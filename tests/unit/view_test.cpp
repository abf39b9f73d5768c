// Lazy rearrangements, against indexing one element at a time.

#include "internal/tensor/view.h"

#include <numeric>

#include "helpers.h"
#include "internal/kernels/transpose.h"

namespace graftwork {
namespace {

std::string index_one_by_one(const std::string& bytes, size_t width, const StridedView& view) {
  std::string result;
  for (uint64_t element = 0; element < count_elements(view.shape); ++element) {
    int64_t from = view.first;
    auto rest = static_cast<int64_t>(element);
    for (size_t axis = view.shape.size(); axis-- > 0; rest /= view.shape[axis]) {
      from += rest % view.shape[axis] * view.strides[axis];
    }
    result.append(bytes, from * width, width);
  }
  return result;
}

/// Slices, reverses, repeats and permutes the axes at random.
StridedView random_view(std::mt19937& random, const Shape& shape) {
  const StridedView plain = StridedView::of(shape);
  std::vector<size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::shuffle(axes, random);
  StridedView view;
  for (const size_t axis : axes) {
    const int64_t step = std::array{1, 1, 1, -1, 2, 0}[random() % 6];
    const auto start = random() % 3 == 0 ? static_cast<int64_t>(random() % shape[axis]) : 0;
    const int64_t length = step == 0 ? 3 : (shape[axis] - start - 1) / std::abs(step) + 1;
    view.first += (step < 0 ? shape[axis] - 1 : start) * plain.strides[axis];
    view.shape.push_back(length);
    view.strides.push_back(step * plain.strides[axis]);
  }
  return view;
}

TEST(Transpose, MatchesScalarCodeOnEachTarget) {
  test::on_each_target([] {
    std::mt19937 random(1);
    for (int round = 0; round < 200; ++round) {
      const size_t width = size_t{1} << (round % 5);
      const size_t rows = 1 + random() % 40;
      const size_t columns = 1 + random() % 40;
      const std::string from = test::random_bytes(random, rows * columns * width, false);
      std::string to(from.size(), '\0');
      kernels::transpose({width, rows, columns, bytes_of(from).data(), columns * width,
                          writable_bytes_of(to).data(), rows * width});
      const auto across = static_cast<int64_t>(columns);
      ASSERT_EQ(to,
                index_one_by_one(from, width, {{across, static_cast<int64_t>(rows)}, {1, across}}));
    }
  });
}

TEST(View, AnyRangeOfAnyViewMatchesIndexing) {
  constexpr std::array kTypes = {DType::Int8, DType::Float16, DType::Float32, DType::Int64,
                                 DType::Complex128};
  const std::vector<Shape> large = {{700, 1100}, {3, 90000}, {90000, 3}, {40, 50, 9, 21}};
  std::mt19937 random(2);
  for (size_t round = 0; round < 600; ++round) {
    Shape shape(1 + random() % 5);
    std::ranges::generate(shape, [&] { return 1 + random() % 7; });
    shape = round < 60 ? large[round % large.size()] : shape;
    const DType dtype = kTypes[round % kTypes.size()];
    const std::string bytes = test::random_bytes(random, dense_byte_size(dtype, shape), false);
    const StridedView view = random_view(random, shape);
    const Tensor result = view_tensor({dtype, shape, memory_source(bytes)}, view);
    const std::string expected = index_one_by_one(bytes, bits_of(dtype) / 8, view);
    ASSERT_TRUE(test::all_bytes(result) == expected) << round;
    const size_t offset = random() % expected.size();
    const size_t length = random() % (expected.size() - offset + 1);
    ASSERT_TRUE(result.source()->read_string(offset, length) == expected.substr(offset, length))
        << round;
  }
}

TEST(View, RefusesToReachOutside) {
  const Tensor tensor(DType::Int8, {2, 3}, memory_source("abcdef"));
  EXPECT_ERROR(view_tensor(tensor, {{2, 3}, {3, 1}, 1}), "outside");
  EXPECT_ERROR(view_tensor(tensor, {{3}, {INT64_MAX}}), "outside");
  EXPECT_ERROR(view_tensor(tensor, {{2}, {-1}}), "outside");
  EXPECT_ERROR(transpose_tensor(tensor, std::vector<int64_t>{0, 0}), "each axis once");
  EXPECT_ERROR(broadcast_tensor(tensor, {4, 3}), "does not broadcast");
}

}  // namespace
}  // namespace graftwork
