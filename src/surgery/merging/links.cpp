#include "surgery/merging/links.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/analysis/evaluation.h"
#include "internal/analysis/shapes.h"
#include "internal/analysis/type_guard.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/renaming.h"
#include "surgery/interface.h"
#include "surgery/naming.h"

namespace graftwork::merging {
namespace {

using namespace surgery;

Error misfit(const Link& link, const Model& second) {
  const std::string way_out =
      link.is_shared_input ? "; `graftwork rename` can keep the two inputs apart" : "";
  return {ErrorCode::InvalidInput,
          fmt::format("is {}, but the first model's '{}' is {}{}", format_type(link.input->type),
                      link.source->name(), format_type(link.type), way_out),
          second.origin.path(), describe("input", link.input->name())};
}

bool types_fit(const ValueType& given, const ValueType& wanted) {
  const auto has_kind = [](const ValueType& type) {
    return type.dtype != DType::Undefined || !type.other.empty();
  };
  const auto sizes_fit = [](const Dimension& one, const Dimension& other) {
    return !one.is_fixed() || !other.is_fixed() || one.size == other.size;
  };
  return (!has_kind(given) || !has_kind(wanted) ||
          (given.dtype == wanted.dtype && given.other == wanted.other)) &&
         (!given.shape || !wanted.shape ||
          std::ranges::equal(*given.shape, *wanted.shape, sizes_fit));
}

std::set<std::string> symbols_of_inputs(const Model& model) {
  std::set<std::string> symbols;
  for (const Value* const input : model.graph->inputs()) {
    for (const Dimension& dimension : input->type.shape.value_or(std::vector<Dimension>())) {
      symbols.insert(dimension.symbol);
    }
  }
  symbols.erase("");
  return symbols;
}

/// Exports often call an output's axis "time" like the input's, though it is shorter. Runtimes
/// would believe that of an inner tensor, so such a name counts only if it is inferred.
ValueType believed_type(const Value& source, const Evaluation& facts,
                        const std::set<std::string>& input_symbols) {
  ValueType type = declared_type(source);
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    if (Dimension& dimension = (*type.shape)[axis]; input_symbols.contains(dimension.symbol)) {
      dimension.symbol.clear();
    }
  }
  return with_inferred(type, facts.fact(&source).type);
}

bool is_required_input(const Value* value) {
  return value != nullptr && value->is_input() && value->initializer() == nullptr;
}

std::vector<Link> named_links(const Model& first, const Model& second,
                              const MergeOptions& options) {
  std::vector<Link> links;
  std::set<const Value*> linked;
  for (const auto& [output, input] : options.connections) {
    links.push_back({&require_value(first, output), &require_model_input(second, input)});
    if (!linked.insert(links.back().input).second) {
      throw Error(ErrorCode::InvalidArgument, "is connected twice", {}, describe("input", input));
    }
  }
  for (Value* const input : second.graph->inputs()) {
    Value* const namesake = first.graph->find_value(input->name());
    if (namesake == nullptr || linked.contains(input)) {
      continue;
    }
    if (is_required_input(namesake) && is_required_input(input)) {
      links.push_back({.source = namesake, .input = input, .is_shared_input = true});
    } else if (options.connections.empty() && !namesake->is_input() && is_model_port(*namesake)) {
      links.push_back({namesake, input});
    }
  }
  return links;
}

std::string symbol_or_digits(const Dimension& dimension) {
  return dimension.is_fixed() ? std::to_string(dimension.size.value_or(0)) : dimension.symbol;
}

class DimensionSettler {
 public:
  DimensionSettler(Model& first, Model& second, MergeReport& report)
      : first_(&first), second_(&second), report_(&report), free_(symbols_of_inputs(first)) {}

  /// A size that the second model fixes holds for the first one's inputs too.
  void narrow_first(const std::vector<Link>& links) {
    TypeGuard guard(*first_);
    for (const Link& link : links) {
      for_each_axis(link, [&](size_t axis, const Dimension& given, const Dimension& wanted) {
        if (wanted.is_fixed() && !given.is_fixed()) {
          narrow(link, axis, given, wanted);
        }
      });
    }
    rename_dimensions(*first_, narrowed_);
    narrowed_.empty() ? guard.check() : guard.refresh();
  }

  void adapt_second(const std::vector<Link>& links) {
    TypeGuard guard(*second_);
    for (const Link& link : links) {
      for_each_axis(link, [&](size_t /*axis*/, const Dimension& given, const Dimension& wanted) {
        bind(link, new_name_of(symbol_or_digits(given), narrowed_), wanted.symbol);
      });
    }
    part_namesakes();
    rename_dimensions(*second_, new_names_);
    for (const Link& link : links) {
      ValueType given = link.type;
      map_symbols(given, [&](const std::string& name) { return new_name_of(name, narrowed_); });
      link.input->type = with_inferred(link.input->type, given);
    }
    guard.refresh();
    std::erase_if(new_names_, [](const auto& entry) { return entry.first == entry.second; });
    report_->renamed_dimensions = new_names_;
  }

 private:
  template <typename Visit>
  static void for_each_axis(const Link& link, const Visit& visit) {
    const auto& given = link.type.shape;
    const auto& wanted = link.input->type.shape;
    for (size_t axis = 0; given && wanted && axis < given->size(); ++axis) {
      visit(axis, (*given)[axis], (*wanted)[axis]);
    }
  }

  void narrow(const Link& link, size_t axis, const Dimension& given, const Dimension& wanted) {
    const std::string size = symbol_or_digits(wanted);
    std::string effect = "nothing makes sure of that";
    if (free_.contains(given.symbol)) {
      const auto [earlier, is_new] = narrowed_.emplace(given.symbol, size);
      if (earlier->second != size) {
        throw misfit(link, *second_);
      }
      if (!is_new) {
        return;
      }
      effect = fmt::format("'{}' is now fixed at that", given.symbol);
    } else if (auto& shape = link.source->type.shape; link.source->is_input() && shape) {
      shape->at(axis) = wanted;
      effect = fmt::format("that of '{}' is now fixed too", link.source->name());
    }
    report_->warnings.push_back(
        fmt::format("the second model takes only a size of {} on axis {} of '{}', and {}", size,
                    axis, link.input->name(), effect));
  }

  /// A size says more than a name.
  void bind(const Link& link, const std::string& given, const std::string& symbol) {
    if (given.empty() || symbol.empty()) {
      return;
    }
    std::string& bound = new_names_.emplace(symbol, given).first->second;
    if (bound != given && to_number<int64_t>(given)) {
      if (to_number<int64_t>(bound)) {
        throw misfit(link, *second_);
      }
      bound = given;
    }
  }

  void part_namesakes() {
    const std::set<std::string> of_first = dimension_names_of(*first_);
    const std::set<std::string> of_second = dimension_names_of(*second_);
    std::set<std::string> taken = of_first;
    taken.insert(of_second.begin(), of_second.end());
    for (const std::string& name : of_second) {
      if (of_first.contains(name) && !new_names_.contains(name) &&
          names_in_symbol(name).size() == 1) {
        new_names_.emplace(name, take_numbered_name(name, taken));
      }
    }
  }

  Model* first_;
  Model* second_;
  MergeReport* report_;
  std::set<std::string> free_;  ///< The dimensions of the first model's inputs.
  TextMap narrowed_;            ///< Sizes for some of those.
  TextMap new_names_;           ///< For the second model's.
};

}  // namespace

std::vector<Link> find_links(const Model& first, const Model& second, const MergeOptions& options) {
  std::vector<Link> links = named_links(first, second, options);
  const Evaluation facts(first);
  const std::set<std::string> input_symbols = symbols_of_inputs(first);
  for (Link& link : links) {
    link.type = believed_type(*link.source, facts, input_symbols);
    if (!types_fit(link.type, link.input->type)) {
      throw misfit(link, second);
    }
  }
  return links;
}

void settle_dimensions(Model& first, Model& second, const std::vector<Link>& links,
                       MergeReport& report) {
  DimensionSettler settler(first, second, report);
  settler.narrow_first(links);
  settler.adapt_second(links);
}

}  // namespace graftwork::merging
