#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"
#include "graftwork/target/operator_table.h"

// Splits a model into the segments that an accelerator takes, and what stays with the host.
namespace graftwork {

struct PartitionOptions {
  OperatorTable table = tensorrt_operators();

  /// Identities, and nodes that only prepare constants, do not count.
  uint64_t minimum_segment_size = 3;
};

/// Valid until the model is edited.
struct Partition {
  struct Part {
    std::string name;  ///< "segment-0" or "host-0".
    bool is_segment = false;
    uint64_t size = 0;  ///< Its nodes, less those that only prepare constants.

    /// In order. Those that only prepare constants are in each part that needs them.
    std::vector<Node*> nodes;
    std::vector<Value*> inputs;
    std::vector<Value*> outputs;

    /// Of the model's multiply-adds or, if it has none, of its nodes. Nothing if some node's cannot
    /// be counted.
    std::optional<double> compute_share;
  };
  struct LeftOut {
    Node* node = nullptr;
    std::string reason;
  };

  std::vector<Part> parts;  ///< In an order in which they can run.
  std::vector<LeftOut> left_out;
  const Node* uncounted = nullptr;  ///< The first node whose multiply-adds are not known.
  std::vector<std::string> warnings;

  /// The number of the segment that makes each tensor, by its name.
  std::map<std::string, size_t> segments_by_tensor() const;
};

/// Sorts the model, inlines its functions, and finds connected segments of which no two could be
/// joined without a cycle. Its time is near-linear, at the price of a bound on the search for such
/// pairs.
Partition partition(Model& model, const PartitionOptions& options = {});

/// Writes each part as NAME.onnx. The folder appears whole or not at all.
void save_parts(const Model& model, const Partition& partition, const std::filesystem::path& folder,
                const Execution& execution = {});

}  // namespace graftwork
