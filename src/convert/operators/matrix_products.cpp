#include <algorithm>
#include <cctype>

#include "convert/rules.h"

namespace graftwork::convert {
namespace {

Expr operand(const Call& call, size_t slot, const char* swaps, DType dtype) {
  return cast(call.flag(swaps) ? swap_last_axes(call[slot]) : call[slot], dtype);
}

Results matrix_product(const Call& call) {
  const auto matrix = [&](size_t slot, const char* swaps) {
    return call.flag(swaps) ? transpose(call[slot], {1, 0}) : call[slot];
  };
  return with_shape(op("MatMul", {matrix(0, "transpose_a"), matrix(1, "transpose_b")}), {-1, -1});
}

Results batched_product(const Call& call) {
  const DType dtype = call.node.op.type == "BatchMatMulV3" ? call.dtype("Tout") : call[0].dtype();
  return op("MatMul", {operand(call, 0, "adj_x", dtype), operand(call, 1, "adj_y", dtype)});
}

/// Not every runtime takes capital letters.
std::string in_small_letters(std::string equation) {
  char spare = 'a';
  for (const char letter : std::string(equation)) {
    if (std::isupper(static_cast<unsigned char>(letter)) == 0 ||
        equation.find(letter) == std::string::npos) {
      continue;
    }
    while (equation.find(spare) != std::string::npos) {
      ++spare;
    }
    if (spare > 'z') {
      throw unsupported("names more than 26 axes");
    }
    std::ranges::replace(equation, letter, spare);
  }
  return equation;
}

Results einsum(const Call& call) {
  const std::string equation = in_small_letters(call.text("equation"));
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) {
    throw unsupported("has an equation with no result");
  }
  const std::string result = equation.substr(arrow + 2);
  for (const char letter : result) {
    if (letter != '.' && std::ranges::count(result, letter) != 1) {
      throw unsupported("repeats an axis in its result");
    }
  }
  return op("Einsum", call.inputs, {{"equation", equation}});
}

}  // namespace

Family matrix_products() {
  return {"Matrix products",
          {
              {"BatchMatMul", batched_product},
              {"BatchMatMulV2", batched_product},
              {"BatchMatMulV3", batched_product},
              {"Einsum", einsum},
              {"MatMul", matrix_product},
          }};
}

}  // namespace graftwork::convert
