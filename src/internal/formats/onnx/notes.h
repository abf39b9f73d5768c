#pragma once

#include <map>
#include <optional>
#include <string>

#include "graftwork/graph/model.h"

// What the IR carries along for people and other tools, such as doc strings, in words.
namespace graftwork {

using Notes = std::map<std::string, std::string>;

Notes notes_of(const Model& model);
Notes notes_of(const Graph& graph);
Notes notes_of(const Node& node);

/// Nodes have metadata from IR version 10 on.
void add_metadata(Node& node, const std::string& key, const std::string& value);

/// What `quantize` notes on a layer's node, and on each QuantizeLinear that it adds.
struct PrecisionNote {
  std::string precision;
  std::optional<double> error;
};

std::optional<PrecisionNote> precision_note_of(const Node& node);

/// Nothing removes the note.
void set_precision_note(Node& node, const std::optional<PrecisionNote>& note);

/// The modules that a node lies in, the outermost first: from the scopes that PyTorch's exporter
/// notes, or else from a name such as "/encoder/layer.0/MatMul".
std::vector<std::string> module_path_of(const Node& node);

}  // namespace graftwork
