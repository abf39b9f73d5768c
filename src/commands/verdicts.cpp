#include "commands/verdicts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "commands/entries.h"
#include "commands/options/types.h"

namespace graftwork::commands {
namespace {

constexpr size_t kMostShapesInARow = 4;

/// Each shape once: a decoder has dozens of inputs with one shape.
std::string format_shapes(const TriedSizes& sizes) {
  std::set<Shape> seen;
  std::vector<std::string> words;
  for (const auto& [name, shape] : sizes.shapes) {
    if (words.size() < kMostShapesInARow && seen.insert(shape).second) {
      words.push_back(name + " " + format_shape(shape));
    }
  }
  if (words.size() < sizes.shapes.size()) {
    words.push_back(fmt::format("and {} more", sizes.shapes.size() - words.size()));
  }
  return words.empty() ? "no inputs" : fmt::format("{}", fmt::join(words, ", "));
}

std::string name_and_version(const RuntimeInfo& runtime) {
  return runtime.name + " " + runtime.version;
}

}  // namespace

Json report_comparison(const Comparison& comparison, size_t row_limit, Text& text) {
  Json list = Json::array();
  std::vector<Text::Row> mismatches = {
      {"tensor", "type", "max abs", "max rel", "mean abs", "result"}};
  std::vector<Text::Row> matches;
  for (const TensorComparison& tensor : comparison.tensors()) {
    const Difference& difference = tensor.difference;
    Json entry = {{"name", tensor.name},
                  {"dtype", name_of(tensor.dtype)},
                  {"shape", tensor.shape},
                  {"matches", tensor.matches()}};
    entry.update(to_json(difference));
    entry["fault"] = tensor.fault.empty() ? Json() : Json(tensor.fault);
    list.push_back(std::move(entry));
    const auto number = [&](double value) {
      return tensor.fault.empty() ? fmt::format("{:.3g}", value) : "-";
    };
    const std::string count =
        fmt::format("{} of {} differ", difference.differing, difference.compared);
    const std::string mismatch = tensor.fault.empty() ? count : tensor.fault;
    (tensor.matches() ? matches : mismatches)
        .push_back({tensor.name, format_tensor_type(tensor.dtype, tensor.shape),
                    number(difference.max_absolute), number(difference.max_relative),
                    number(difference.mean_absolute), tensor.matches() ? "ok" : mismatch});
  }
  text.table(concatenated(std::move(mismatches), matches),
             row_limit + (row_limit < SIZE_MAX ? 1 : 0));
  return list;
}

std::string describe_failure(const Comparison& comparison) {
  const auto differs = [](const TensorComparison& tensor) { return !tensor.matches(); };
  const std::vector<TensorComparison>& tensors = comparison.tensors();
  const auto first = std::ranges::find_if(tensors, differs);
  if (first == tensors.end()) {
    return "the expected outputs are all NaN, infinite or empty, so nothing was compared";
  }
  return fmt::format("mismatch in {} of {}, first in '{}': {}",
                     std::ranges::count_if(tensors, differs), count_of(tensors.size(), "tensor"),
                     first->name, first->describe_mismatch());
}

Json report_sizes(const std::vector<TriedSizes>& sizes, Text& text) {
  Json list = Json::array();
  for (const TriedSizes& tried : sizes) {
    Json shapes = Json::object();
    for (const auto& [name, shape] : tried.shapes) {
      shapes[name] = shape;
    }
    const bool ran = tried.failure.empty();
    list.push_back(
        {{"shapes", shapes}, {"ran", ran}, {"reason", ran ? Json() : Json(tried.failure)}});
    text.line(ran ? "  Ran at " + format_shapes(tried)
                  : fmt::format("  The original cannot run at {}. {}", format_shapes(tried),
                                tried.failure));
  }
  return list;
}

void report_verified(const VerifyReport& verified, bool is_verbose, Report& report) {
  auto& [document, text, warnings] = report;
  double largest = 0;
  for (const TensorComparison& tensor : verified.comparison.tensors()) {
    largest = std::max(largest, tensor.difference.max_absolute);
  }
  text.line(fmt::format("Verified {} in {}; the largest error is {:.3g}",
                        count_of(verified.comparison.tensors().size(), "output"),
                        count_of(verified.runs, "run"), largest));
  Json& entry = document["verified"] = {{"method", "run"},
                                        {"runs", verified.runs},
                                        {"runtime", name_and_version(verified.runtime)},
                                        {"ran_as_written", verified.ran_as_written},
                                        {"emulated", verified.emulated}};
  entry["sizes"] = report_sizes(verified.sizes, text);
  if (verified.ran_as_written) {
    text.line("  Ran as written in a default session of " + name_and_version(verified.runtime));
  } else if (!verified.emulated.empty()) {
    text.line(fmt::format("  Only emulated on {}: {}", name_and_version(verified.runtime),
                          fmt::join(verified.emulated, "; ")));
  }
  Text unseen;
  entry["tensors"] = report_comparison(verified.comparison, SIZE_MAX, is_verbose ? text : unseen);
  report.warn(verified.warnings);
}

void report_load_check(const LoadCheckReport& check, Report& report) {
  auto& [document, text, warnings] = report;
  document["load_check"] = {
      {"loaded", check.loaded},
      {"runtime", check.loaded ? Json(name_and_version(check.runtime)) : Json()},
      {"emulated", check.emulated}};
  if (check.loaded) {
    text.line(fmt::format("{} loads the graph{}{}", name_and_version(check.runtime),
                          check.emulated.empty() ? "" : ", if it emulates ",
                          fmt::join(check.emulated, "; ")));
  }
  report.warn(check.warnings);
}

}  // namespace graftwork::commands
