// Highway includes this file again for each instruction set. The kernels share it, because reading
// Highway's own headers for a set takes longer than most of them.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/kernels.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h. NOLINTBEGIN(bugprone-suspicious-include)
#include "kernels/bitmask.cpp"
#include "kernels/floats.cpp"
#include "kernels/packing.cpp"
#include "kernels/quantize.cpp"
#include "kernels/random.cpp"
#include "kernels/transpose.cpp"
#include "kernels/two_four.cpp"
// NOLINTEND(bugprone-suspicious-include)
