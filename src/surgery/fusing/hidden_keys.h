#pragma once

#include "surgery/fusing/attention_parts.h"

namespace graftwork::rules {

/// A mask that fills the scores hides a key that is NaN, and the operator's added mask does not.
/// That makes no difference where the key's value is NaN too, since no mask hides that.
bool may_hide_nan_in_keys(const AttentionParts& parts);

}  // namespace graftwork::rules
