#pragma once

#include "cli/command.h"
#include "graftwork/engine/partition.h"

namespace graftwork::cli {

class PartitionFlags {
 public:
  std::vector<Argument> arguments() {
    return {{"--minimum-segment-size", "N",
             "Leave segments of fewer nodes to the host (default: 3)", &minimum_size_},
            {"--operators", "FILE", "Lines to add to the table of TensorRT's operators", &tables_}};
  }

  bool are_given() const { return minimum_size() || !tables_.empty(); }

  std::optional<uint64_t> minimum_size() const {
    return minimum_size_ == kNotGiven ? std::nullopt : std::optional(minimum_size_);
  }

  std::optional<OperatorTable> table() const {
    return tables_.empty() ? std::nullopt : std::optional(options().table);
  }

  PartitionOptions options() const {
    PartitionOptions options;
    options.minimum_segment_size = minimum_size().value_or(options.minimum_segment_size);
    for (const std::string& path : tables_) {
      options.table.add_file(path);
    }
    return options;
  }

 private:
  uint64_t minimum_size_ = kNotGiven;
  std::vector<std::string> tables_;
};

}  // namespace graftwork::cli
