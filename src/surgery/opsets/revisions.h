#pragma once

#include <span>

#include "surgery/opsets/node_form.h"

namespace graftwork::opsets {

/// A change to some operators that asks for more than adding or dropping an attribute with its
/// default value. Every other change up to opset 29 only added types, ranks or options.
struct Revision {
  int64_t opset = 0;
  rewrite::OneOf operators;

  /// Each throws at what it cannot express, with a cause that reads on from the node's name. One
  /// that is null has nothing to do.
  void (*upgrade)(NodeForm&) = nullptr;
  void (*downgrade)(NodeForm&) = nullptr;
};

/// Those of that operator that the crossing passes, in the order that it does.
std::vector<const Revision*> revisions_of(std::string_view type, Crossing crossing);

// Their lists, by file.
std::vector<Revision> revisions_of_views();
std::vector<Revision> revisions_of_arithmetic();
std::vector<Revision> revisions_of_layers();

}  // namespace graftwork::opsets
