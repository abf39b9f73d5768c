#include "internal/base/foreign_call.h"

#include <utility>

namespace graftwork {
namespace {

thread_local const ForeignCall* innermost_call = nullptr;

}  // namespace

ForeignCall::ForeignCall(const char* library, std::function<std::string()> subject)
    : library_(library),
      subject_(std::move(subject)),
      outer_(std::exchange(innermost_call, this)) {}

ForeignCall::~ForeignCall() { innermost_call = outer_; }

const ForeignCall* ForeignCall::current() { return innermost_call; }

std::string ForeignCall::subject() const {
  if (subject_) {
    return subject_();
  }
  return outer_ != nullptr ? outer_->subject() : "";
}

}  // namespace graftwork
