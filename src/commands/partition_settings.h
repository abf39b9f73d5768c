#pragma once

#include "commands/options/types.h"
#include "graftwork/engine/partition.h"

namespace graftwork::commands {

/// The options for finding segments.
struct PartitionSettings {
  std::optional<uint64_t> minimum_size;
  Names tables;

  Options options() {
    return {option::number("--minimum-segment-size",
                           "Leave segments of fewer nodes to the host (default: 3)", &minimum_size),
            option::paths("--operators", "Lines to add to the table of TensorRT's operators",
                          &tables, PathRole::Read)};
  }

  /// Reads the tables.
  PartitionOptions load() const {
    PartitionOptions result;
    result.minimum_segment_size = minimum_size.value_or(result.minimum_segment_size);
    for (const std::string& path : tables) {
      result.table.add_file(path);
    }
    return result;
  }
};

}  // namespace graftwork::commands
