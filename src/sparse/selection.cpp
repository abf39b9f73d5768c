#include "sparse/selection.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>
#include <string_view>

#include "internal/base/checked.h"
#include "internal/base/parallel.h"
#include "internal/kernels/bitmask.h"
#include "internal/tensor/two_four.h"

namespace graftwork {
namespace sparse {
namespace {

// compressed-tensors keeps each group's top two by torch.topk. To equal its bytes, ties must fall
// as they do there. Each entry is the elements' ranks, then the two positions that are kept.
constexpr std::array<std::string_view, 21> kTies = {
    "0000:23", "0001:23", "0010:23", "0100:13", "1000:02", "0111:23", "1011:23",
    "1101:13", "1110:12", "0112:23", "0121:23", "0211:13", "1012:23", "1021:23",
    "1102:13", "1120:12", "1201:13", "1210:12", "2011:02", "2101:01", "2110:01"};

/// The positions to store, given those of the non-zeros and of the zeros that rank below the
/// others.
constexpr uint8_t choose_positions(unsigned nonzeros, unsigned low_zeros) {
  const unsigned high_zeros = 0xFU & ~nonzeros & ~low_zeros;
  if (std::popcount(nonzeros) >= 2) {
    return static_cast<uint8_t>(nonzeros);
  }
  if (std::popcount(nonzeros | high_zeros) == 2) {
    return static_cast<uint8_t>(nonzeros | high_zeros);
  }
  std::array<char, 4> ranks{};
  char rank = '0';
  for (const unsigned level : {low_zeros, high_zeros, nonzeros}) {
    for (size_t position = 0; position < ranks.size(); ++position) {
      if ((level >> position & 1U) != 0) {
        ranks[position] = rank;
      }
    }
    rank = static_cast<char>(rank + (level != 0 ? 1 : 0));
  }
  for (const std::string_view tie : kTies) {
    if (tie.starts_with(std::string_view(ranks.data(), ranks.size()))) {
      return static_cast<uint8_t>(1U << (tie[5] - '0') | 1U << (tie[6] - '0'));
    }
  }
  return 0;
}

/// Indexed by a group's non-zeros, plus 16 times its low zeros.
constexpr std::array<uint8_t, 256> kChoices = [] {
  std::array<uint8_t, 256> choices{};
  for (unsigned index = 0; index < choices.size(); ++index) {
    choices[index] = choose_positions(index & 0xFU, index >> 4 & ~index);
  }
  return choices;
}();

ConstBytes group_filling_table() { return std::as_bytes(std::span(kChoices).first(16)); }

kernels::ElementFormat format_of(DType dtype) {
  const std::optional<kernels::ElementFormat> format = element_format_of(dtype);
  if (!format || bits_of(dtype) < 8) {
    throw Error(ErrorCode::Unsupported, name_of(dtype) + " tensors cannot be compressed");
  }
  return *format;
}

}  // namespace

MaskedRun::MaskedRun(const Tensor& dense, Selection selection, uint64_t first, uint64_t most)
    : dtype_(dense.dtype()),
      count_(std::min(most, dense.element_count() - first)),
      elements_(*dense.source(), first * format_of(dtype_).bytes, count_ * format_of(dtype_).bytes),
      mask_(divide_up(count_, 8)) {
  kernels::mask_nonzeros(format_of(dtype_), elements_.bytes(), mask_.bytes());
  if (selection == Selection::TwoOfFour) {
    if (dtype_ == DType::Float8E4M3FN) {
      fill_float8_groups();
    }
    fill_groups();
  }
}

void MaskedRun::fill_groups() {
  kernels::map_nibbles(group_filling_table(), mask_.bytes());
  if (count_ % 8 != 0) {
    mask_.bytes().back() &= static_cast<std::byte>((1U << count_ % 8) - 1);
  }
}

/// compressed-tensors ranks this type's bytes as integers, which puts -0 below +0.
void MaskedRun::fill_float8_groups() {
  const Scratch any_bits(mask_.bytes().size());
  kernels::mask_nonzeros({1, kernels::Encoding::TwosComplement}, elements(), any_bits.bytes());
  if (std::ranges::equal(any_bits.bytes(), mask())) {
    return;
  }
  const ConstBytes others = any_bits.bytes();
  const Bytes mask = mask_.bytes();
  for (size_t at = 0; at < mask.size(); ++at) {
    const auto nonzeros = std::to_integer<unsigned>(mask[at]);
    const auto low_zeros = std::to_integer<unsigned>(others[at] ^ mask[at]);
    const unsigned low = kChoices[(nonzeros & 0x0FU) | (low_zeros << 4 & 0xF0U)];
    const unsigned high = kChoices[nonzeros >> 4 | (low_zeros & 0xF0U)];
    mask[at] = static_cast<std::byte>(low | high << 4);
  }
}

uint64_t compact_tile(const Tensor& dense, Selection selection, uint64_t first, Bytes values) {
  const kernels::ElementFormat format = format_of(dense.dtype());
  const bool fills_groups = selection == Selection::TwoOfFour;
  if (fills_groups && dense.dtype() == DType::Float8E4M3FN) {
    const MaskedRun run(dense, selection, first, kTileElements);
    kernels::compact(format.bytes, run.elements(), run.mask(), values);
    return kernels::count_bits(run.mask());
  }
  const uint64_t count = std::min(kTileElements, dense.element_count() - first);
  const Window elements(*dense.source(), first * format.bytes, count * format.bytes);
  const Scratch mask(divide_up(count, 8));
  kernels::mask_and_compact(format, fills_groups ? group_filling_table() : ConstBytes(),
                            elements.bytes(), mask.bytes(), values);
  return count_leading_bits(mask.bytes(), count);
}

uint64_t count_leading_bits(ConstBytes mask, uint64_t count) {
  const unsigned partial =
      count % 8 == 0 ? 0 : std::to_integer<unsigned>(mask[count / 8]) & ((1U << count % 8) - 1);
  return kernels::count_bits(mask.first(count / 8)) + std::popcount(partial);
}

}  // namespace sparse

bool can_be_profiled(DType dtype) { return bits_of(dtype) >= 8 && element_format_of(dtype); }

std::vector<SparsityProfile> profile_tensors(std::span<const Tensor> tensors,
                                             const Execution& execution) {
  using sparse::kTileElements;
  std::vector<SparsityProfile> profiles(tensors.size());
  std::vector<std::atomic<bool>> has_dense_group(tensors.size());
  std::vector<uint64_t> tile_counts;
  uint64_t total_bytes = 0;
  for (size_t index = 0; index < tensors.size(); ++index) {
    tile_counts.push_back(divide_up(tensors[index].element_count(), kTileElements));
    profiles[index].tile_nonzeros.resize(tile_counts.back());
    total_bytes += tensors[index].byte_size();
  }

  ProgressMeter meter(execution, "scanning", total_bytes);
  parallel_for_each_part(tile_counts, execution, [&](size_t index, uint64_t tile) {
    sparse::MaskedRun run(tensors[index], sparse::Selection::Nonzeros, tile * kTileElements,
                          kTileElements);
    profiles[index].tile_nonzeros[tile] = static_cast<uint32_t>(kernels::count_bits(run.mask()));
    run.fill_groups();
    if (2 * kernels::count_bits(run.mask()) != run.element_count()) {
      has_dense_group[index] = true;
    }
    meter.advance(run.elements().size());
  });

  for (size_t index = 0; index < tensors.size(); ++index) {
    SparsityProfile& profile = profiles[index];
    profile.nonzeros =
        std::accumulate(profile.tile_nonzeros.begin(), profile.tile_nonzeros.end(), uint64_t{0});
    profile.is_two_four = !has_dense_group[index] && tensors[index].element_count() % 4 == 0;
  }
  return profiles;
}

}  // namespace graftwork
