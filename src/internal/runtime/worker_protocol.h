#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// What the library and its TensorFlow worker say to each other, in the messages of `ChildProcess`.
// The worker links none of the library, so this is all in the header.
//
//   worker:  a reply with TensorFlow's version
//   library: a ConfigProto, then a GraphDef; the worker replies
//   library: a packet of the names to feed, to fetch and to run, then each tensor to feed
//   worker:  a reply with the nanoseconds taken, then each tensor fetched; and so on, run by run
//
// A reply is a packet that starts with an error message, which is empty if all went well. A tensor
// is a packet of TensorFlow's type and the shape, and then a message with its bytes as `Tensor` has
// them.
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
      throw std::runtime_error("the TensorFlow worker is of another version of Graftwork");
    }
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  std::string bytes_;
  size_t position_ = 0;
};

}  // namespace graftwork::worker
