#pragma once

#include <functional>
#include <string>

namespace graftwork {

/// Marks this thread's call into a library that trusts the model, and crashes on some invalid ones.
/// The library here installs no signal handler, but a program's own can ask what was going on.
class ForeignCall {
 public:
  /// `subject` is only called after a crash, to name the node.
  explicit ForeignCall(const char* library, std::function<std::string()> subject = {});
  ~ForeignCall();
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;

  /// The innermost on this thread, or null.
  static const ForeignCall* current();

  const char* library() const { return library_; }

  /// Its own, or that of the nearest call around it that has one.
  std::string subject() const;

 private:
  const char* library_;
  std::function<std::string()> subject_;
  const ForeignCall* outer_;
};

}  // namespace graftwork
