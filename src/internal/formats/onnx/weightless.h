#pragma once

#include <cstdint>

#include "graftwork/graph/model.h"

namespace graftwork {

// Polygraphy's convention for stripped models, which lives in doc strings. A tensor's is replaced
// with "TRT_WEIGHTLESS/" or "TRT_WEIGHTLESS/SPARSE_2_4"; the model's gains "TRT_WEIGHTLESS".

enum class WeightlessMark : uint8_t { None, Dense, Sparse };

WeightlessMark weightless_mark(const Constant& constant);

/// Setting a mark moves the doc string into the tensor's metadata; `None` brings it back.
void set_weightless_mark(Constant& constant, WeightlessMark mark);

void set_weightless_mark(Model& model, bool marked);

}  // namespace graftwork
