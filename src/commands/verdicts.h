#pragma once

#include <string>
#include <vector>

#include "graftwork/runtime/load_check.h"
#include "graftwork/runtime/verify_results.h"
#include "internal/commands/report.h"

// Reports what a runtime said of a model.
namespace graftwork::commands {

/// Adds the table of errors to the text, mismatches first, and returns it for the JSON document.
Json report_comparison(const Comparison& comparison, size_t row_limit, Text& text);

/// "2 of 3 tensors differ", for a comparison that does not match.
std::string describe_failure(const Comparison& comparison);

/// Adds a row for each set of sizes to the text, and returns them for the JSON document.
Json report_sizes(const std::vector<TriedSizes>& sizes, Text& text);

void report_verified(const VerifyReport& verified, bool is_verbose, Report& report);
void report_load_check(const LoadCheckReport& check, Report& report);

}  // namespace graftwork::commands
