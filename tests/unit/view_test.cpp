// Lazy rearrangements, against indexing one element at a time.

#include "internal/tensor/view.h"

#include <atomic>
#include <numeric>

#include "graftwork/tensor/measure.h"
#include "helpers.h"
#include "internal/kernels/transpose.h"
#include "internal/tensor/assemble.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/spill.h"
#include "internal/tensor/two_four.h"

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

/// Another shape with as many elements, from the prime factors in another order.
Shape random_reshape(std::mt19937& random, uint64_t count) {
  Shape shape(1 + random() % 4, 1);
  for (int64_t factor = 2; count > 1; ++factor) {
    for (; count % factor == 0; count /= factor) {
      shape[random() % shape.size()] *= factor;
    }
  }
  return shape;
}

/// A lazy tensor, and its elements as worked out one at a time.
struct Checked {
  Tensor lazy;
  std::string bytes;

  size_t width() const { return bits_of(lazy.dtype()) / 8; }
  size_t rows_before(size_t axis) const {
    return count_elements({lazy.shape().begin(), lazy.shape().begin() + static_cast<int>(axis)});
  }
};

Checked take_at_random(std::mt19937& random, const Checked& from, TensorStore* store) {
  const size_t axis = random() % from.lazy.shape().size();
  const int64_t length = from.lazy.shape()[axis];
  std::vector<int64_t> indices(1 + random() % (length + 2));
  std::ranges::generate(indices,
                        [&] { return static_cast<int64_t>(random() % (2 * length)) - length; });
  const size_t slab = from.bytes.size() / from.rows_before(axis + 1);
  std::string bytes;
  for (size_t row = 0; row < from.rows_before(axis); ++row) {
    for (const int64_t index : indices) {
      bytes.append(from.bytes, (row * length + (index + length) % length) * slab, slab);
    }
  }
  return {take_tensor(from.lazy, Tensor::from_integers(indices), axis, store), bytes};
}

Checked join_at_random(std::mt19937& random, const Checked& first) {
  const size_t axis = random() % first.lazy.shape().size();
  const std::string other = test::random_bytes(random, first.bytes.size(), false);
  const size_t run = other.size() / first.rows_before(axis);
  std::string bytes;
  for (size_t start = 0; start < other.size(); start += run) {
    bytes.append(first.bytes, start, run).append(other, start, run);
  }
  return {concatenate_tensors({first.lazy, first.lazy.with_source(memory_source(other))}, axis),
          bytes};
}

Checked rearrange_at_random(std::mt19937& random, const Checked& from, TensorStore* store) {
  switch (random() % 8) {
    case 0:
      return take_at_random(random, from, store);
    case 1:
      return join_at_random(random, from);
    case 2: {
      const DType dtype = from.width() == 2 ? DType::Int32 : DType::Int16;
      return {
          cast_tensor(from.lazy, dtype),
          test::all_bytes(cast_tensor(from.lazy.with_source(memory_source(from.bytes)), dtype))};
    }
    case 3:
    case 4:
      return {reshape_tensor(from.lazy, random_reshape(random, from.lazy.element_count())),
              from.bytes};
    default:
      const StridedView view = random_view(random, from.lazy.shape());
      return {view_tensor(from.lazy, view, store),
              index_one_by_one(from.bytes, from.width(), view)};
  }
}

TEST(View, AnyChainOfRearrangementsMatchesIndexing) {
  std::mt19937 random(3);
  for (size_t round = 0; round < 2000; ++round) {
    const int64_t small = round % 2 == 0 ? 144 : 64;
    const Shape shape = random_reshape(random, round < 60 ? 1 << 17 : small);
    Checked tensor = {.bytes = test::random_bytes(random, count_elements(shape) * 2, false)};
    tensor.lazy = {DType::Int16, shape, memory_source(tensor.bytes)};
    TensorStore store;
    for (int step = 0; step < 5 && tensor.bytes.size() < 1 << 20; ++step) {
      tensor = rearrange_at_random(random, tensor, round % 8 != 7 ? &store : nullptr);
      const size_t offset = random() % tensor.bytes.size();
      const size_t length = random() % (tensor.bytes.size() - offset + 1);
      ASSERT_TRUE(tensor.lazy.source()->read_string(offset, length) ==
                  tensor.bytes.substr(offset, length))
          << round;
      ASSERT_TRUE(test::all_bytes(tensor.lazy) == tensor.bytes) << round;
    }
  }
}

TEST(View, ElementsUnderAByteKeepTheirBits) {
  std::mt19937 random(4);
  for (const DType dtype : {DType::Int2, DType::Float4E2M1, DType::Float6E3M2}) {
    const Tensor tensor(
        dtype, {36, 28},
        memory_source(test::random_bytes(random, dense_byte_size(dtype, {36, 28}), false)));
    const Tensor turned = transpose_tensor(tensor, std::vector<int64_t>{1, 0});
    const Tensor stored = turned.with_source(memory_source(test::all_bytes(turned)));
    EXPECT_EQ(stored.leading_numbers(2)[1], tensor.leading_numbers(29)[28]);
    const Tensor doubled = concatenate_tensors({stored, stored}, 1);
    EXPECT_EQ(test::all_bytes(view_tensor(doubled, {{36, 28}, {1, 72}, 36})),
              test::all_bytes(tensor));
  }
}

class CountingSource final : public ByteSource {
 public:
  using ByteSource::ByteSource;

  mutable std::atomic<uint64_t> reads = 0;
  mutable std::atomic<uint64_t> bytes = 0;

 private:
  void read_range(uint64_t /*offset*/, Bytes out) const override {
    std::ranges::fill(out, std::byte{0});
    ++reads;
    bytes += out.size();
  }
};

TEST(View, AStepAfterATransposeReadsTheWeightAboutOnce) {
  const std::vector<int64_t> swap = {1, 0};
  const StridedView third = {{1024, 1024}, {3072, 1}, 1024};
  std::vector<int64_t> shuffled(1024);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(5));
  TensorStore store;
  const std::vector<std::function<Tensor(const Tensor&)>> steps = {
      [&](const Tensor& turned) { return view_tensor(turned, third); },
      [&](const Tensor& turned) { return transpose_tensor(turned, swap); },
      [&](const Tensor& turned) { return prune_two_four(turned, 1); },
      [&](const Tensor& turned) {
        return prune_two_four(cast_tensor(turned, DType::Float16), 3072);
      },
      [&](const Tensor& turned) { return view_tensor(cast_tensor(turned, DType::Float16), third); },
      [&](const Tensor& turned) { return view_tensor(turned, {{3000000}, {1}, 77}); },
      [&](const Tensor& turned) {
        return transpose_tensor(reshape_tensor(turned, {1536, 2048}), swap, &store);
      },
      [&](const Tensor& turned) {
        return transpose_tensor(concatenate_tensors({turned, turned}, 1), swap, &store);
      },
      [&](const Tensor& turned) {
        return take_tensor(turned, Tensor::from_integers(shuffled), 0, &store);
      },
      [&](const Tensor& turned) {
        return take_tensor(turned, Tensor::from_integers(shuffled), 1, &store);
      },
  };
  for (size_t index = 0; index < steps.size(); ++index) {
    const auto weight = std::make_shared<CountingSource>(3072 * 1024 * 4);
    const Tensor result =
        steps[index](transpose_tensor({DType::Float32, {3072, 1024}, weight}, swap));
    std::string copy(result.byte_size(), '\0');
    copy_to_memory(std::array{result.source()}, std::array{writable_bytes_of(copy)},
                   {.threads = 1});
    EXPECT_LE(weight->bytes, 3 * weight->size()) << index;
    EXPECT_LE(weight->reads, 10 * 3072) << index;
  }
}

TEST(View, MeasuringATransposeReadsTheWeightInLargePieces) {
  const auto scan = [](const Tensor& turned) {
    const ScanRequest request = {turned, 3072};
    scan_tensors({&request, 1}, ScanDepth::CountZeros, {.threads = 1});
  };
  const std::vector<std::function<void(const Tensor&)>> measures = {
      scan, [](const Tensor& turned) { summarize_tensor(turned, {.threads = 1}); },
      [](const Tensor& turned) { count_beyond(turned, 1, {.threads = 1}); },
      [](const Tensor& turned) { compare_tensors(turned, turned, {}, {.threads = 1}); }};
  for (size_t index = 0; index < measures.size(); ++index) {
    const auto weight = std::make_shared<CountingSource>(3072 * 1024 * 4);
    measures[index](
        transpose_tensor({DType::Float32, {3072, 1024}, weight}, std::array<int64_t, 2>{1, 0}));
    EXPECT_LE(weight->bytes, 2 * weight->size()) << index;
    EXPECT_LE(weight->reads, 200) << index;
  }
}

TEST(View, StepsOnATransposeGiveWhatTheyGiveOnItsCopy) {
  std::mt19937 random(7);
  const Shape shape = {1200, 4, 260};
  const Tensor stored(DType::Float32, shape,
                      memory_source(test::random_bytes(random, 4 * count_elements(shape), true)));
  const Tensor turned = transpose_tensor(stored, std::array<int64_t, 3>{2, 0, 1});
  const Tensor copy = turned.with_source(memory_source(test::all_bytes(turned)));
  const Execution small_pieces = {.threads = 24};
  for (const uint64_t stride : {1, 4, 4800}) {
    const Tensor actual = prune_two_four(cast_tensor(turned, DType::Float16), stride);
    const std::string expected =
        test::all_bytes(prune_two_four(cast_tensor(copy, DType::Float16), stride));
    ASSERT_TRUE(test::all_bytes(actual) == expected) << stride;
    for (int round = 0; round < 20; ++round) {
      const size_t offset = random() % expected.size();
      const size_t size = std::min<size_t>(random() % 200'000, expected.size() - offset);
      ASSERT_TRUE(actual.source()->read_string(offset, size) == expected.substr(offset, size));
    }
    const std::array requests = {ScanRequest{turned, stride}, ScanRequest{copy, stride},
                                 ScanRequest{actual, stride}};
    const std::vector<ScanResult> scans =
        scan_tensors(requests, ScanDepth::CountZeros, small_pieces);
    EXPECT_EQ(scans[0].zeros, scans[1].zeros);
    EXPECT_TRUE(!scans[0].is_two_four && scans[2].is_two_four);
  }
  EXPECT_EQ(summarize_tensor(turned, small_pieces).mean, summarize_tensor(copy).mean);
  EXPECT_EQ(count_beyond(turned, 1), count_beyond(copy, 1));
  EXPECT_FALSE(compare_tensors(turned, copy, {}, small_pieces).has_other_bits);
}

TEST(View, ATensorThatGrowsByJoinsStaysShallow) {
  Tensor whole(DType::Int8, {0}, memory_source(""));
  std::string expected;
  for (int step = 0; step < 5000; ++step) {
    const std::string text = std::to_string(step);
    const Tensor part(DType::Int8, {std::ssize(text)}, memory_source(text));
    const bool is_first = step % 5 == 0;
    whole = concatenate_tensors({is_first ? part : whole, is_first ? whole : part}, 0);
    expected.insert(is_first ? 0 : expected.size(), text);
  }
  EXPECT_EQ(test::all_bytes(whole), expected);
  EXPECT_LE(lazy_depth(whole), 10);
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
