#include "surgery/duplicates.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "graftwork/graph/edit.h"
#include "internal/base/scratch.h"
#include "internal/tensor/view.h"

namespace graftwork::surgery {
namespace {

constexpr uint64_t kSampleBytes = 64;
constexpr uint64_t kHashedAtOnce = uint64_t{1} << 20;

const Tensor& tensor_of(const Value* value) { return value->initializer()->tensor; }

uint64_t hash_samples(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  uint64_t hash = XXH3_64bits_withSeed(shape.data(), shape.size() * sizeof(int64_t),
                                       static_cast<uint64_t>(tensor.dtype()));
  const uint64_t length = std::min(kSampleBytes, tensor.byte_size());
  for (const uint64_t offset : {uint64_t{0}, (tensor.byte_size() - length) / 2}) {
    hash = XXH3_64bits_withSeed(tensor.source()->read_string(offset, length).data(), length, hash);
  }
  return hash;
}

uint64_t hash_bytes(const Tensor& tensor) {
  uint64_t hash = 0;
  const uint64_t step = sequential_read_size(tensor);
  for (uint64_t offset = 0; offset < tensor.byte_size(); offset += step) {
    const size_t size = std::min(step, tensor.byte_size() - offset);
    const Scratch chunk(size);
    tensor.source()->read(offset, chunk.bytes());
    for (size_t done = 0; done < size; done += kHashedAtOnce) {
      hash = XXH3_64bits_withSeed(&chunk.bytes()[done], std::min(kHashedAtOnce, size - done), hash);
    }
  }
  return hash;
}

bool are_identical(const Tensor& left, const Tensor& right) {
  if (left.dtype() != right.dtype() || left.shape() != right.shape() ||
      left.byte_size() != right.byte_size()) {
    return false;
  }
  const uint64_t step = std::max(sequential_read_size(left), sequential_read_size(right));
  for (uint64_t offset = 0; offset < left.byte_size(); offset += step) {
    const size_t size = std::min(step, left.byte_size() - offset);
    const Scratch one(size);
    const Scratch other(size);
    left.source()->read(offset, one.bytes());
    right.source()->read(offset, other.bytes());
    if (std::memcmp(one.bytes().data(), other.bytes().data(), size) != 0) {
      return false;
    }
  }
  return true;
}

bool can_be_merged(const Value& value) {
  const Constant* const constant = value.initializer();
  return constant != nullptr && !value.is_input() && constant->tensor.is_readable() &&
         constant->doc.empty() && constant->metadata.empty() && !is_graph_output(value);
}

size_t merge_in(Graph& graph) {
  std::vector<std::pair<Value*, uint64_t>> sampled;
  std::unordered_map<uint64_t, size_t> sample_counts;
  for (Value* const value : graph.values()) {
    if (can_be_merged(*value)) {
      ++sample_counts[sampled.emplace_back(value, hash_samples(tensor_of(value))).second];
    }
  }
  size_t merged = 0;
  std::unordered_map<uint64_t, Value*> firsts;
  for (const auto& [value, sample] : sampled) {
    if (sample_counts[sample] == 1) {
      continue;
    }
    Value* const first = firsts.emplace(sample + hash_bytes(tensor_of(value)), value).first->second;
    if (first != value && is_visible_to_users_of(*first, *value) &&
        are_identical(tensor_of(first), tensor_of(value))) {
      value->replace_uses_with(*first);
      graph.erase(*value);
      ++merged;
    }
  }
  return merged;
}

}  // namespace

size_t merge_duplicate_constants(Model& model) {
  size_t merged = 0;
  for (Graph* const graph : graphs_within(*model.graph)) {
    merged += merge_in(*graph);
  }
  return merged;
}

}  // namespace graftwork::surgery
