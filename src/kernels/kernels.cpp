// Highway includes this file again for each instruction set. The kernels share it, because reading
// Highway's own headers for a set takes longer than most of them.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/kernels.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include "kernels/bitmask-inl.h"
#include "kernels/float_arrays-inl.h"
#include "kernels/packing-inl.h"
#include "kernels/quantize-inl.h"
#include "kernels/random-inl.h"
#include "kernels/transpose-inl.h"
#include "kernels/two_four-inl.h"
