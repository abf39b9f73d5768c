#include "internal/commands/progress_bar.h"

#include <fmt/format.h>

#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBarWidth = 30;

}  // namespace

std::string ProgressBar::time_left(const Progress& progress, Clock::time_point now) const {
  const std::chrono::duration<double> taken = now - activity_start_;
  if (taken < 1s || progress.done <= done_at_start_) {
    return "";
  }
  const double seconds = taken.count() * static_cast<double>(progress.total - progress.done) /
                         static_cast<double>(progress.done - done_at_start_);
  return seconds < 100 ? fmt::format(", {:.0f} s left", seconds)
                       : fmt::format(", {:.0f} min left", seconds / 60);
}

std::optional<std::string> ProgressBar::line_for(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (progress.activity != activity_ || progress.done < done_at_start_) {
    activity_ = progress.activity;
    activity_start_ = now;
    done_at_start_ = progress.done;
  }
  if (now < next_line_) {
    return std::nullopt;
  }
  next_line_ = now + 100ms;
  if (progress.total == 0) {
    return fmt::format("{} {}", activity_, progress.done);
  }
  const std::string bar(kBarWidth * progress.done / progress.total, '#');
  const std::string amount =
      progress.counts_bytes
          ? fmt::format("{} of {}", format_bytes(progress.done), format_bytes(progress.total))
          : fmt::format("{}%", 100 * progress.done / progress.total);
  return fmt::format("{} [{:<{}}] {}{}", activity_, bar, kBarWidth, amount,
                     time_left(progress, now));
}

}  // namespace graftwork::commands
