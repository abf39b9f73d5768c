#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

namespace graftwork {

enum class ErrorCode {
  InvalidArgument,  ///< The caller asked for something that makes no sense.
  NotFound,         ///< A file or a name does not exist.
  Io,               ///< The operating system refused a read or a write.
  InvalidInput,     ///< A file or a model breaks the rules of its format.
  LimitExceeded,    ///< The input passes one of the limits in docs/safety.md.
  Unsupported,      ///< The input is valid, but the operation does not apply to it.
  CheckFailed,      ///< A result is not what it must be.
};

/// The one exception type that Graftwork throws. `what()` is a single printable line:
/// "file: subject: cause", less the parts that are empty.
class Error : public std::runtime_error {
 public:
  /// `subject` is the node or tensor concerned, as `describe` words it.
  Error(ErrorCode code, std::string cause, std::filesystem::path file = {},
        std::string subject = {});

  /// An error for a failed system call: "cannot <action>: <what errno means>".
  static Error from_errno(int error_number, std::string_view action,
                          const std::filesystem::path& file);

  ErrorCode code() const { return code_; }
  const std::string& cause() const { return cause_; }
  const std::filesystem::path& file() const { return file_; }
  const std::string& subject() const { return subject_; }

  /// A copy with the file and the subject filled in where this error has none.
  Error located(const std::filesystem::path& file, const std::string& subject = {}) const;

 private:
  ErrorCode code_;
  std::string cause_;
  std::filesystem::path file_;
  std::string subject_;
};

/// The subject of an error, such as "tensor 'fc.weight'".
std::string describe(std::string_view kind, std::string_view name);

}  // namespace graftwork
