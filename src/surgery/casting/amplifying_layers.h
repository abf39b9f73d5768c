#pragma once

#include "surgery/casting/range_analysis.h"

namespace graftwork::casting {

/// The gates and last layers of a transformer's feed-forward blocks, if those blocks amplify too
/// much for float16, as T5's do. A sample of each weight gives a block's typical result. Its
/// largest are thousands of times that, in blocks that nothing tells apart, so the verdict is for
/// all of them.
std::unordered_set<const Node*> find_amplifying_layers(const TypedModel& types,
                                                       const RangeAnalysis& ranges);

}  // namespace graftwork::casting
