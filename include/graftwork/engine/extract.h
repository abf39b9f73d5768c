#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/tensor/source.h"

namespace graftwork {

struct Engine {
  std::string node;    ///< As `describe` words it.
  std::string source;  ///< The provider that made it, if the node says.
  SourcePtr bytes;     ///< Null if the node has none of its own.
};

/// Of each EPContext or TRTEngineOp node, at any depth. One in another file is opened.
std::vector<Engine> find_engines(const Model& model);

struct ExtractedEngines {
  struct File {
    std::string name;
    uint64_t bytes = 0;
    std::string node;
    std::string source;
  };

  std::vector<File> files;
  std::vector<std::string> warnings;
};

/// Writes them as "segment-0", "segment-1" and so on, all or none. Throws if there are none.
ExtractedEngines extract_engines(const Model& model, const std::filesystem::path& folder,
                                 const Execution& execution = {});

}  // namespace graftwork
