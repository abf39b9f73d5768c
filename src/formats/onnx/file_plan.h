#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx/external_data.h"
#include "graftwork/formats/onnx/save.h"

namespace graftwork::onnx_io {

/// A verified model as lazy bytes: its own file and its data file.
class FilePlan {
 public:
  /// Where a reader finds these bytes already, so that the data file need not have them.
  using Refer = std::function<std::optional<ExternalRange>(const ByteSource&)>;

  /// Throws if the model does not pass the gate, or cannot be laid out as asked. The model must
  /// outlive the plan.
  FilePlan(const Model& model, const SaveOptions& options, const std::string& data_location,
           Refer refer = {});

  const SourcePtr& model_file() const { return model_file_; }

  /// Null if every tensor is inline.
  const SourcePtr& data_file() const { return data_file_; }

  /// The model file again, looking for its data at another location.
  SourcePtr model_file_for(const std::string& data_location) const;

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  struct Entry {
    const Constant* constant = nullptr;
    std::string name;
    bool is_sparse_part = false;
    std::optional<uint64_t> data_offset;  ///< Nothing if it is inline.
    std::string other_location;           ///< Empty unless the offset is in another file than ours.
  };

  enum class Rule : uint8_t { AllInline, AsLoaded, BySize };

  static bool goes_external(const Entry& entry, Rule rule, uint64_t threshold);
  void lay_out(Rule rule, uint64_t threshold, const std::string& data_location);

  Refer refer_;
  SourcePtr skeleton_;
  std::vector<Entry> entries_;
  SourcePtr model_file_;
  SourcePtr data_file_;
  std::vector<std::string> warnings_;
};

}  // namespace graftwork::onnx_io
