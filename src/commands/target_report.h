#pragma once

#include <fmt/format.h>

#include "commands/options/types.h"
#include "graftwork/target/optimize.h"
#include "internal/base/text.h"

// What `check` and `optimize` share.
namespace graftwork::commands {

inline Option target_option(std::string help, std::string* target) {
  return option::choice("--target", std::move(help), target, {"onnxruntime", "tensorrt"});
}

inline Target to_target(const std::string& name) {
  return name == "tensorrt" ? Target::TensorRt : Target::OnnxRuntime;
}

/// The text has one row for the nodes with the same operator and reason.
inline void report_refused(const std::vector<RefusedNode>& refused, const std::string& title,
                           size_t row_limit, Report& report) {
  Json& entries = report.document["refused"] = Json::array();
  std::vector<std::pair<const RefusedNode*, size_t>> kinds;
  std::map<std::tuple<std::string, std::string, std::string>, size_t> places;
  for (const RefusedNode& each : refused) {
    entries.push_back(
        {{"node", each.node}, {"op", each.op}, {"reason", each.reason}, {"remedy", each.remedy}});
    const std::string own = row_limit == SIZE_MAX ? each.node : each.remedy;
    const auto [place, is_new] = places.try_emplace({each.op, each.reason, own}, kinds.size());
    if (is_new) {
      kinds.emplace_back(&each, 0);
    }
    ++kinds[place->second].second;
  }
  if (!refused.empty()) {
    report.text.line(title);
  }
  for (const auto& [first, count] : kinds) {
    const std::string others = count > 1 ? fmt::format(" and {} more like it", count - 1) : "";
    report.text.line(fmt::format("  {}{}: {}", first->node, others, first->reason));
    if (!first->remedy.empty()) {
      report.text.line("    Way out: " + first->remedy);
    }
  }
}

}  // namespace graftwork::commands
