#pragma once

#include <string>
#include <vector>

#include "formats/wire_message.h"
#include "graftwork/graph/model.h"

// A MetaGraphDef: a graph with its signatures, and the nodes that restore and ready it.
namespace graftwork::tf {

/// The one of a SavedModel's that has these tags.
wire::Message choose_meta_graph(const wire::Message& saved_model,
                                const std::vector<std::string>& tags);

/// Its graph, with its tags and version as metadata.
Model read_meta_graph(const wire::Message& meta_graph);

/// Sets the model's inputs and outputs. False if there is no signature at all.
bool apply_signature(const wire::Message& meta_graph, const std::string& wanted, Model& model);

/// The step that restores from `checkpoint`; its node is empty if there is none.
StartUpStep restoring_step(const wire::Message& meta_graph, const std::string& checkpoint);

/// The step that fills tables and is told where the assets are; its node is empty if there is none.
StartUpStep initializing_step(const wire::Message& meta_graph, const std::filesystem::path& folder);

}  // namespace graftwork::tf
