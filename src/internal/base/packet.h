#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The worker programs link none of the library, so this is all in the header.
namespace graftwork::worker {

/// Numbers, text and lists of them, read back in the order that they were put.
class Packet {
 public:
  explicit Packet(std::string bytes = {}) : bytes_(std::move(bytes)) {}

  const std::string& bytes() const { return bytes_; }

  Packet& put(int64_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
    return *this;
  }

  Packet& put(std::string_view text) {
    put(std::ssize(text)).bytes_ += text;
    return *this;
  }

  template <typename Item>
  Packet& put(const std::vector<Item>& items) {
    put(std::ssize(items));
    for (const Item& item : items) {
      put(item);
    }
    return *this;
  }

  template <typename Item>
  Item take() {
    int64_t number = 0;
    std::memcpy(&number, take_bytes(sizeof(number)).data(), sizeof(number));
    if constexpr (std::is_same_v<Item, std::string>) {
      return take_bytes(number);
    } else {
      return number;
    }
  }

  template <typename Item>
  std::vector<Item> take_list() {
    std::vector<Item> items;
    for (auto left = take<int64_t>(); left > 0; --left) {
      items.push_back(take<Item>());
    }
    return items;
  }

 private:
  std::string take_bytes(size_t count) {
    if (count > bytes_.size() - position_) {
      throw std::runtime_error("a worker program is of another version of Graftwork");
    }
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  std::string bytes_;
  size_t position_ = 0;
};

}  // namespace graftwork::worker
