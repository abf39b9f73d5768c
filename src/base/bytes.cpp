#include "graftwork/base/bytes.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include "internal/base/scratch.h"

namespace graftwork {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kPoolCapacity = 16;

// Last in, first out: nested borrowers get the same buffer, still in cache, each time round.
std::vector<std::vector<std::byte>>& thread_pool_of_buffers() {
  thread_local std::vector<std::vector<std::byte>> pool;
  return pool;
}

}  // namespace

void copy_overlap(ConstBytes from, uint64_t from_offset, Bytes to, uint64_t to_offset) {
  const uint64_t begin = std::max(from_offset, to_offset);
  const uint64_t end = std::min(from_offset + from.size(), to_offset + to.size());
  if (begin < end) {
    std::memcpy(&to[begin - to_offset], &from[begin - from_offset], end - begin);
  }
}

Scratch::Scratch(size_t size) {
  auto& pool = thread_pool_of_buffers();
  pool.reserve(kPoolCapacity);
  if (!pool.empty()) {
    storage_ = std::move(pool.back());
    pool.pop_back();
  }
  if (storage_.size() < size + kCacheLine) {
    storage_ = std::vector<std::byte>(size + kCacheLine);
  }
  void* start = storage_.data();
  size_t space = storage_.size();
  bytes_ = Bytes(static_cast<std::byte*>(std::align(kCacheLine, size, start, space)), size);
}

Scratch::~Scratch() {
  auto& pool = thread_pool_of_buffers();
  if (pool.size() < pool.capacity()) {
    pool.push_back(std::move(storage_));
  }
}

}  // namespace graftwork
