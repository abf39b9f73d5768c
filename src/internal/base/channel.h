#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "graftwork/base/error.h"
#include "internal/base/message.h"

// How the library and a helper process talk. A frame is a 64-bit length and that many bytes: a
// `Message`, or raw bytes such as a tensor's, which so need no encoding. A helper that fails sends
// {"error": HelperFailure} in place of its next message. src/base/graftwork_channel.py is the same
// in Python.
namespace graftwork {

/// Where a helper finds its end of the socket.
inline constexpr int kHelperDescriptor = 3;

/// The other process has gone.
struct ChannelClosed : std::exception {};

/// The parts of an `Error`.
struct HelperFailure {
  ErrorCode code = ErrorCode::InvalidInput;
  std::string cause;
  std::string file;
  std::string subject;
};

NLOHMANN_JSON_SERIALIZE_ENUM(ErrorCode, {{ErrorCode::InvalidInput, "InvalidInput"},
                                         {ErrorCode::InvalidArgument, "InvalidArgument"},
                                         {ErrorCode::NotFound, "NotFound"},
                                         {ErrorCode::Io, "Io"},
                                         {ErrorCode::LimitExceeded, "LimitExceeded"},
                                         {ErrorCode::Unsupported, "Unsupported"},
                                         {ErrorCode::CheckFailed, "CheckFailed"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HelperFailure, code, cause, file, subject)

/// Repeats `send` or `recv` until all the bytes have been moved; false if the other end has gone.
template <typename Transfer, typename Byte>
bool transfer_all(const Transfer& transfer, int socket, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = transfer(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return false;
    }
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

/// One end of a socket that it does not own, for one thread at a time. Sending to a process that
/// has gone does nothing, as its last message may still tell why. Receiving throws `ChannelClosed`
/// or `GarbledMessage`.
class Channel {
 public:
  using PieceReader = std::function<void(uint64_t offset, std::span<char> piece)>;

  explicit constexpr Channel(int socket) : socket_(socket) {}

  void send(const Message& message) const { send_bytes(encode_message(message)); }
  void send_failure(const HelperFailure& failure) const { send({{"error", failure}}); }

  void send_bytes(std::string_view bytes) const {
    if (write_length(bytes.size())) {
      write(bytes);
    }
  }

  /// Holds one piece in memory at a time. If `read_piece` throws, the channel is of no more use.
  void send_bytes(uint64_t size, const PieceReader& read_piece) const {
    std::string piece;
    bool is_open = write_length(size);
    for (uint64_t offset = 0; is_open && offset < size; offset += piece.size()) {
      piece.resize(std::min(kPieceBytes, size - offset));
      read_piece(offset, piece);
      is_open = write(piece);
    }
  }

  /// Whether something has arrived by then, or the other process has gone.
  bool has_news_within(int milliseconds) const {
    pollfd watched = {.fd = socket_, .events = POLLIN};
    return ::poll(&watched, 1, milliseconds) > 0;
  }

  Message receive() const { return decode_message(read_frame(kLongestMessage)); }
  std::string receive_bytes() const { return read_frame(kLongestBytes); }

  /// For bytes whose number is known.
  void receive_bytes(std::span<char> out) const {
    if (read_length() != out.size()) {
      throw GarbledMessage();
    }
    read(out);
  }

 private:
  static constexpr uint64_t kPieceBytes = uint64_t{1} << 20;
  static constexpr uint64_t kLongestMessage = uint64_t{1} << 31;
  static constexpr uint64_t kLongestBytes = uint64_t{1} << 40;

  bool write(std::span<const char> bytes) const { return transfer_all(::send, socket_, bytes); }

  bool write_length(uint64_t length) const {
    return write({reinterpret_cast<const char*>(&length), sizeof(length)});
  }

  void read(std::span<char> out) const {
    if (!transfer_all(::recv, socket_, out)) {
      throw ChannelClosed();
    }
  }

  uint64_t read_length() const {
    uint64_t length = 0;
    read({reinterpret_cast<char*>(&length), sizeof(length)});
    return length;
  }

  /// Memory is touched only as the bytes arrive, so a false length costs none.
  std::string read_frame(uint64_t longest) const {
    const uint64_t length = read_length();
    if (length > longest) {
      throw GarbledMessage();
    }
    std::string bytes;
    bytes.reserve(length);
    for (uint64_t offset = 0; offset < length; offset = bytes.size()) {
      bytes.resize(std::min(length, offset + kPieceBytes));
      read(std::span(bytes).subspan(offset));
    }
    return bytes;
  }

  int socket_;
};

}  // namespace graftwork
