#include "convert/rules.h"

namespace graftwork::convert {

Rule same_as(const std::string& type) {
  return [type](const Call& call) { return op(type, call.inputs); };
}

Rule same_or(const std::string& type, Expr (*formula)(const Expr&)) {
  return [type, formula](const Call& call) {
    return call.builder.can_run(type, call[0].dtype()) ? op(type, {call[0]}) : formula(call[0]);
  };
}

std::span<const Family> families() {
  static const std::vector<Family> all = {
      arithmetic(),     comparisons(),       activations(),    reductions(),      shapes(),
      slicing(),        convolutions(),      normalizations(), matrix_products(), random_numbers(),
      lists(),          gathering(),         segments(),       sorting(),         diagonals(),
      resizing(),       quantization(),      images(),         colors(),          recurrent_cells(),
      linear_algebra(), special_functions(),
  };
  return all;
}

const Rule* find_rule(std::string_view type) {
  for (const Family& family : families()) {
    if (const auto found = family.rules.find(type); found != family.rules.end()) {
      return &found->second;
    }
  }
  return nullptr;
}

}  // namespace graftwork::convert
