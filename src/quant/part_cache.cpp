#include "internal/quant/part_cache.h"

#include <algorithm>

namespace graftwork::quant {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kMostSpares = 3;

}  // namespace

PartPtr PartCache::allocate(size_t size) {
  const size_t needed = size + kCacheLine;
  const auto give_back = [spares = spares_](Block* block) {
    const std::unique_ptr<Block> owner(block);
    const std::scoped_lock lock(spares->mutex);
    spares->storage.push_back(std::move(block->storage));
    if (spares->storage.size() > kMostSpares) {
      spares->storage.erase(spares->storage.begin());
    }
  };
  const std::shared_ptr<Block> block(new Block(), give_back);
  {
    const std::scoped_lock lock(spares_->mutex);
    const auto fitting = std::ranges::find_if(spares_->storage, [&](const auto& spare) {
      return spare.size() >= needed && spare.size() / 4 <= needed;
    });
    if (fitting != spares_->storage.end()) {
      block->storage = std::move(*fitting);
      spares_->storage.erase(fitting);
    }
  }
  block->storage.resize(std::max(block->storage.size(), needed));
  void* start = block->storage.data();
  size_t space = block->storage.size();
  block->bytes = {static_cast<std::byte*>(std::align(kCacheLine, size, start, space)), size};
  return {block, &block->bytes};
}

void PartCache::keep(PartPtr part) {
  const std::scoped_lock lock(mutex_);
  size_ += part->size() + kCacheLine;
  parts_.push_back(std::move(part));
  for (; size_ > capacity_ && parts_.size() > 2; parts_.pop_front()) {
    size_ -= parts_.front()->size() + kCacheLine;
  }
}

}  // namespace graftwork::quant
