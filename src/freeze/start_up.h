#pragma once

#include "freeze/context.h"

namespace graftwork::freezing {

/// What a model does once before it serves, which a frozen graph has no place for: it may set
/// variables, fill tables and read assets.
class StartUp {
 public:
  /// Adds the nodes concerned to the main graph's roots.
  StartUp(const Model& model, Scope& scope);

  /// Once the calls are inlined: variables take the values that it sets, and each use of a table
  /// waits for the table to be filled. Clears the roots.
  void absorb(Scope& scope, Context& context) const;

  /// Throws if the finished graph needs an asset, or state that it cannot make itself.
  void require_self_contained(const Model& model) const;

 private:
  std::string initializer_;
  std::vector<Property> assets_;  ///< The Placeholder that stands for each, and its file.
};

}  // namespace graftwork::freezing
