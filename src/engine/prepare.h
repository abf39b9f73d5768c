#pragma once

#include "graftwork/engine/build.h"

namespace graftwork::engine {

/// An input that has an initializer becomes a constant: a provider leaves such a port unbound.
void freeze_defaults(Model& model, std::vector<std::string>& warnings);

/// Casts the graph, or checks that it is quantized, as the options ask.
void set_precision(Model& model, const BuildOptions& options, std::vector<std::string>& warnings);

/// From the options or else the metadata. A free dimension that they leave one size gets that size.
std::vector<Profile> choose_profiles(Model& model, const BuildOptions& options);

/// Those of the options or else of the metadata. They give a rank to an input that has none.
std::vector<ProfileSpec> ranges_asked_for(Model& model, const BuildOptions& options);

/// Without `ranges`, a profile of the sizes and values of the `inputs`. Throws if that is needed
/// and they are not given either.
std::vector<Profile> native_profiles(const Model& model, std::vector<ProfileSpec> ranges,
                                     const std::set<std::string>& shape_tensors,
                                     const std::optional<InputOptions>& inputs);

/// A sorted copy as TensorRT's parser must get it: with proxy weights if it is stripped, in the
/// precision that the options ask for, and without the functions that the parser would misread.
Model prepare_for_tensorrt(const Model& source, const BuildOptions& options,
                           std::vector<std::string>& warnings);

/// Throws at the first node that TensorRT would take, and compute something else for.
void require_no_misreading(const Model& model, const OperatorTable& table);

}  // namespace graftwork::engine
