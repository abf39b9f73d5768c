#include "graftwork/base/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "internal/base/text.h"

namespace graftwork {
namespace {

std::string compose(const std::string& cause, const std::filesystem::path& file,
                    const std::string& subject) {
  std::string line;
  for (const std::string& part : {file.string(), subject}) {
    if (!part.empty()) {
      line += part + ": ";
    }
  }
  return printable(line + cause);
}

}  // namespace

Error::Error(ErrorCode code, std::string cause, std::filesystem::path file, std::string subject)
    : std::runtime_error(compose(cause, file, subject)),
      code_(code),
      cause_(std::move(cause)),
      file_(std::move(file)),
      subject_(std::move(subject)) {}

Error Error::from_errno(int error_number, std::string_view action,
                        const std::filesystem::path& file) {
  const ErrorCode code = error_number == ENOENT ? ErrorCode::NotFound : ErrorCode::Io;
  const std::string meaning = std::generic_category().message(error_number);
  return {code, fmt::format("cannot {}: {}", action, meaning), file};
}

Error Error::located(const std::filesystem::path& file, const std::string& subject) const {
  return {code_, cause_, file_.empty() ? file : file_, subject_.empty() ? subject : subject_};
}

std::string describe(std::string_view kind, std::string_view name) {
  return name.empty() ? fmt::format("unnamed {}", kind) : fmt::format("{} '{}'", kind, name);
}

}  // namespace graftwork
