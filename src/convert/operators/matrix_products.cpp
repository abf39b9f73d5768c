#include <absl/strings/ascii.h>

#include <absl/strings/str_split.h>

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

/// ONNX wants each "..." to stand for as many axes.
Exprs with_equal_ellipses(Exprs operands, const std::string& terms) {
  const std::vector<std::string> parts = absl::StrSplit(terms, ',');
  const auto hidden_axes = [&](size_t index) {
    const bool has_any = index < parts.size() && parts[index].find("...") != std::string::npos &&
                         operands[index].has_rank();
    return has_any ? operands[index].rank() + 3 - std::ssize(parts[index]) : -1;
  };
  int64_t most = 0;
  for (size_t index = 0; index < operands.size(); ++index) {
    most = std::max(most, hidden_axes(index));
  }
  for (size_t index = 0; index < operands.size(); ++index) {
    if (const int64_t own = hidden_axes(index); own >= 0 && own < most) {
      const auto first = static_cast<int64_t>(parts[index].find("..."));
      operands[index] = unsqueeze(operands[index], axes_between(first, first + most - own));
    }
  }
  return operands;
}

/// An equation without an arrow keeps the letters that it has once, in alphabetical order.
std::string with_result(const std::string& equation) {
  if (equation.find("->") != std::string::npos) {
    return equation;
  }
  std::string result = equation;
  std::erase_if(result, [&](char each) {
    return !absl::ascii_isalpha(each) || std::ranges::count(equation, each) != 1;
  });
  std::ranges::sort(result);
  return equation + (equation.find('.') != std::string::npos ? "->..." : "->") + result;
}

Results einsum(const Call& call) {
  const std::string equation = in_small_letters(with_result(call.text("equation")));
  const size_t arrow = equation.find("->");
  const std::string result = equation.substr(arrow + 2);
  for (const char letter : result) {
    if (letter != '.' && std::ranges::count(result, letter) != 1) {
      throw unsupported("repeats an axis in its result");
    }
  }
  return op("Einsum", with_equal_ellipses(call.inputs, equation.substr(0, arrow)),
            {{"equation", equation}});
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
