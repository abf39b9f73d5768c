#include "internal/analysis/work_budget.h"

#include <utility>

namespace graftwork::analysis {
namespace {

constexpr double kSmallStepBytes = 64 << 10;
constexpr double kBytesForAnyModel = 1 << 30;

// Dequantizing a 4-bit weight with three float32 nodes moves 40 times its size.
constexpr double kBytesPerConstantByte = 64;

}  // namespace

double count_constant_bytes(const Model& model) {
  double bytes = 0;
  for (const ConstantSite& site : all_constants(model)) {
    bytes += static_cast<double>(site.constant->tensor.byte_size());
  }
  return bytes;
}

WorkBudget::WorkBudget(const Model& model) : uncounted_(&model), left_(kBytesForAnyModel) {}

bool WorkBudget::spend(double bytes) {
  if (bytes <= kSmallStepBytes) {
    return true;
  }
  if (bytes > left_ && uncounted_ != nullptr) {
    left_ += kBytesPerConstantByte * count_constant_bytes(*std::exchange(uncounted_, nullptr));
  }
  if (bytes > left_) {
    return false;
  }
  left_ -= bytes;
  return true;
}

}  // namespace graftwork::analysis
