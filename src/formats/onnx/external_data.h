#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "graftwork/formats/onnx/load.h"

namespace graftwork::onnx_io {

struct ExternalRange {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;  ///< Nothing means up to the end of the file.

  auto operator<=>(const ExternalRange&) const = default;
};

/// The bytes that a location stands for.
using DataResolver = std::function<SourcePtr(const std::string&)>;

/// Opens a model's data files, each once.
class ExternalData {
 public:
  /// The files are added to `origin`, whose model file must be set. It must outlive this object.
  /// With a `resolver`, no file is opened.
  ExternalData(Origin& origin, LoadOptions options, DataResolver resolver);

  /// Tensors that share a range get the same source, so they can share it when saved.
  SourcePtr open(const ExternalRange& range);

 private:
  std::filesystem::path folder() const;
  std::filesystem::path find(const std::string& location) const;
  const SourcePtr& open_file(const std::string& location);

  Origin* origin_;
  LoadOptions options_;
  DataResolver resolver_;
  std::map<std::string, SourcePtr> files_;
  std::map<ExternalRange, SourcePtr> ranges_;
};

}  // namespace graftwork::onnx_io
