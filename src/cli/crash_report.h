#pragma once

#include "cli/terminal.h"

namespace graftwork::cli {

/// From now on, a crash inside a `ForeignCall` is reported as an error, and ends with status 1.
/// Any other stays a crash.
void report_foreign_crashes(Terminal& terminal);

}  // namespace graftwork::cli
