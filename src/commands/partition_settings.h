#pragma once

#include "commands/options/types.h"
#include "graftwork/engine/partition.h"

namespace graftwork::commands {

/// The options for the table of TensorRT's operators, and for finding segments by it.
struct PartitionSettings {
  std::string provider;
  std::optional<uint64_t> minimum_size;
  Names tables;

  Option provider_option() {
    return option::choice("--provider", "Whose table to go by (default: tensorrt)", &provider,
                          {"tensorrt", "tensorrt-rtx"});
  }

  Option operators_option() {
    return option::paths("--operators", "Lines to add to the table of TensorRT's operators",
                         &tables, PathRole::Read);
  }

  /// All but the provider.
  Options options() {
    return {option::number("--minimum-segment-size",
                           "Leave segments of fewer nodes to the host (default: 3)", &minimum_size),
            operators_option()};
  }

  /// Reads the tables.
  PartitionOptions load() const {
    PartitionOptions result = {.table = tensorrt_operators(provider)};
    result.minimum_segment_size = minimum_size.value_or(result.minimum_segment_size);
    for (const std::string& path : tables) {
      result.table.add_file(path);
    }
    return result;
  }
};

}  // namespace graftwork::commands
