#include "analysis/size_algebra.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace graftwork::analysis {
namespace {

// They keep each step's cost constant, and the names readable.
constexpr size_t kMostTerms = 6;
constexpr size_t kHighestDegree = 6;
constexpr size_t kMostBroadcastSizes = 8;
constexpr size_t kLongestName = 96;
constexpr int64_t kLargestCoefficient = int64_t{1} << 30;

using Term = std::multiset<size_t>;
using Polynomial = std::map<Term, int64_t>;

Polynomial constant(int64_t number) {
  return number == 0 ? Polynomial() : Polynomial{{Term(), number}};
}

std::optional<int64_t> number_in(const Polynomial& polynomial) {
  if (polynomial.empty()) {
    return 0;
  }
  const auto& [term, coefficient] = *polynomial.begin();
  return polynomial.size() == 1 && term.empty() ? std::optional(coefficient) : std::nullopt;
}

bool is_small(const Polynomial& polynomial) {
  return polynomial.size() <= kMostTerms && std::ranges::all_of(polynomial, [](const auto& entry) {
           return entry.first.size() <= kHighestDegree && entry.second <= kLargestCoefficient &&
                  entry.second >= -kLargestCoefficient;
         });
}

bool has_no_negative_term(const Polynomial& polynomial) {
  return std::ranges::all_of(polynomial, [](const auto& entry) { return entry.second > 0; });
}

/// left + factor * right, for small operands.
Polynomial sum_of(Polynomial left, const Polynomial& right, int64_t factor = 1) {
  for (const auto& [term, coefficient] : right) {
    left[term] += factor * coefficient;
    if (left[term] == 0) {
      left.erase(term);
    }
  }
  return left;
}

std::optional<Polynomial> exact_quotient(const Polynomial& dividend, const Term& divisor) {
  Polynomial result;
  for (const auto& [term, coefficient] : dividend) {
    if (!std::ranges::includes(term, divisor)) {
      return std::nullopt;
    }
    Term rest;
    std::ranges::set_difference(term, divisor, std::inserter(rest, rest.end()));
    result.emplace(std::move(rest), coefficient);
  }
  return result;
}

/// So that it reads as one operand. A call such as "min(a, b)" does already.
std::string enclosed(const std::string& name) {
  int depth = 0;
  const bool is_one_operand = std::ranges::all_of(name, [&](char each) {
    depth += static_cast<int>(each == '(') - static_cast<int>(each == ')');
    return depth > 0 || each == ')' || each == '_' || each == '.' || absl::ascii_isalnum(each);
  });
  return is_one_operand ? name : "(" + name + ")";
}

}  // namespace

Dimension SizeAlgebra::as_size(Dimension element) {
  if (element.symbol.ends_with(kSignedMark)) {
    element.symbol.pop_back();
  }
  return element;
}

std::optional<Polynomial> SizeAlgebra::polynomial_of(const Dimension& element) {
  if (element.size || element.symbol.empty()) {
    return element.size && is_small(constant(*element.size))
               ? std::optional(constant(*element.size))
               : std::nullopt;
  }
  const Dimension size = as_size(element);
  const auto [entry, is_new] = by_symbol_.try_emplace(size.symbol);
  if (is_new) {
    entry->second = {{{atoms_.size()}, 1}};
    atoms_.push_back({.symbol = size});
    symbols_.emplace(entry->second, size);
  }
  return entry->second;
}

/// Empty if an atom has no name.
std::string SizeAlgebra::spell(const Polynomial& polynomial) const {
  std::vector<std::pair<Term, int64_t>> terms(polynomial.begin(), polynomial.end());
  std::ranges::stable_sort(terms, {}, [](const auto& entry) {
    return std::pair(entry.second < 0, entry.first.empty());
  });
  std::string text = terms.empty() ? "0" : "";
  for (const auto& [term, coefficient] : terms) {
    std::vector<std::string> factors;
    if (term.empty() || std::abs(coefficient) != 1) {
      factors.push_back(std::to_string(std::abs(coefficient)));
    }
    for (const size_t atom : term) {
      const std::string name = name_of(atoms_[atom].symbol);
      if (name.empty()) {
        return "";
      }
      const bool stands_alone = coefficient == 1 && term.size() == 1;
      factors.push_back(stands_alone ? name : enclosed(name));
    }
    const char* const first_sign = coefficient < 0 ? "-" : "";
    const char* const sign = coefficient < 0 ? " - " : " + ";
    text += fmt::format("{}{}", text.empty() ? first_sign : sign, fmt::join(factors, "*"));
  }
  return text.size() <= kLongestName ? text : "";
}

Dimension SizeAlgebra::element_for(const std::optional<Polynomial>& polynomial, bool is_size) {
  if (const std::optional<int64_t> number = polynomial ? number_in(*polynomial) : std::nullopt) {
    return {.size = number};
  }
  if (!polynomial || !is_small(*polynomial)) {
    return is_size ? new_symbol() : Dimension();
  }
  const auto [entry, is_new] = symbols_.try_emplace(*polynomial);
  if (is_new) {
    entry->second = new_symbol(spell(*polynomial));
    by_symbol_.emplace(entry->second.symbol, *polynomial);
  }
  return is_size || has_no_negative_term(*polynomial)
             ? entry->second
             : Dimension{.symbol = entry->second.symbol + kSignedMark};
}

Polynomial SizeAlgebra::atom_for(Kind kind, std::vector<Polynomial> operands,
                                 const std::string& name) {
  const auto [entry, is_new] = atom_indices_.try_emplace({kind, operands}, atoms_.size());
  Polynomial result = {{{entry->second}, 1}};
  if (is_new) {
    const Dimension symbol = new_symbol(name.size() <= kLongestName ? name : "");
    atoms_.push_back({kind, std::move(operands), symbol});
    by_symbol_.emplace(symbol.symbol, result);
    symbols_.emplace(result, symbol);
  }
  return result;
}

const SizeAlgebra::Atom* SizeAlgebra::lone_atom(const Polynomial& polynomial, Kind kind) const {
  if (polynomial.size() != 1 || polynomial.begin()->first.size() != 1 ||
      polynomial.begin()->second != 1) {
    return nullptr;
  }
  const Atom& atom = atoms_[*polynomial.begin()->first.begin()];
  return atom.kind == kind ? &atom : nullptr;
}

Dimension SizeAlgebra::add(const Dimension& left, const Dimension& right) {
  const auto one = polynomial_of(left);
  const auto other = polynomial_of(right);
  return element_for(one && other ? std::optional(sum_of(*one, *other)) : std::nullopt,
                     is_not_negative(left) && is_not_negative(right));
}

Dimension SizeAlgebra::subtract(const Dimension& left, const Dimension& right) {
  const auto one = polynomial_of(left);
  const auto other = polynomial_of(right);
  return element_for(one && other ? std::optional(sum_of(*one, *other, -1)) : std::nullopt,
                     is_not_negative(left) && right.size == 0);
}

Dimension SizeAlgebra::multiply(const Dimension& left, const Dimension& right) {
  if (int64_t number = 0; left.size && right.size) {
    return __builtin_mul_overflow(*left.size, *right.size, &number) ? Dimension()
                                                                    : Dimension{.size = number};
  }
  const auto one = polynomial_of(left);
  const auto other = polynomial_of(right);
  std::optional<Polynomial> result;
  if (one && other) {
    result.emplace();
    for (const auto& [term, coefficient] : *one) {
      for (const auto& [other_term, other_coefficient] : *other) {
        Term both = term;
        both.insert(other_term.begin(), other_term.end());
        result = sum_of(*result, {{both, coefficient}}, other_coefficient);
      }
    }
  }
  return element_for(result, is_not_negative(left) && is_not_negative(right));
}

Dimension SizeAlgebra::product(const std::vector<Dimension>& factors) {
  Dimension result = {.size = 1};
  for (const Dimension& factor : factors) {
    result = multiply(result, factor);
  }
  return result;
}

/// Multiples of the divisor come out, and a quotient of a quotient becomes one. So a chain of
/// strided layers gives a short expression, and the same one by any way.
std::optional<Polynomial> SizeAlgebra::floor_quotient(const Polynomial& dividend, int64_t divisor) {
  Polynomial whole;
  Polynomial rest;
  int64_t common = divisor;
  for (const auto& [term, coefficient] : dividend) {
    const int64_t remainder = (coefficient % divisor + divisor) % divisor;
    whole = sum_of(whole, {{term, (coefficient - remainder) / divisor}});
    rest = sum_of(rest, {{term, remainder}});
    common = term.empty() ? common : std::gcd(common, remainder);
  }
  if (number_in(rest)) {
    return whole;
  }
  for (auto& [term, coefficient] : rest) {
    coefficient /= common;
  }
  std::erase_if(rest, [](const auto& entry) { return entry.second == 0; });
  divisor /= common;

  Polynomial variable = rest;
  variable.erase(Term());
  if (const Atom* const inner = lone_atom(variable, Kind::Quotient)) {
    const int64_t first_divisor = number_in(inner->operands[1]).value_or(1);
    rest = sum_of(inner->operands[0], sum_of(rest, variable, -1), first_divisor);
    divisor *= first_divisor;
  }
  if (divisor > kLargestCoefficient) {
    return std::nullopt;
  }
  const std::string name = spell(rest);
  return sum_of(whole,
                atom_for(Kind::Quotient, {rest, constant(divisor)},
                         name.empty() ? "" : fmt::format("{}//{}", enclosed(name), divisor)));
}

Dimension SizeAlgebra::divide(const Dimension& dividend, const Dimension& divisor) {
  const auto above = polynomial_of(dividend);
  const auto below = polynomial_of(divisor);
  std::optional<Polynomial> result;
  if (above && below && below->size() == 1 && below->begin()->second > 0) {
    result = exact_quotient(*above, below->begin()->first);
    result = result ? floor_quotient(*result, below->begin()->second) : result;
  }
  return element_for(result, is_not_negative(dividend) && is_not_negative(divisor));
}

Dimension SizeAlgebra::minimum(const Dimension& left, const Dimension& right) {
  const auto one = polynomial_of(left);
  const auto other = polynomial_of(right);
  if (!one || !other || !is_not_negative(left) || !is_not_negative(right)) {
    return {};
  }
  if (left.size == 0 || has_no_negative_term(sum_of(*other, *one, -1))) {
    return left;
  }
  if (right.size == 0 || has_no_negative_term(sum_of(*one, *other, -1))) {
    return right;
  }
  const auto [last, first] = std::minmax(*one, *other);  // A number comes last.
  const bool has_name = !spell(first).empty() && !spell(last).empty();
  return element_for(
      atom_for(Kind::Minimum, {first, last},
               has_name ? fmt::format("min({}, {})", spell(first), spell(last)) : ""));
}

Dimension SizeAlgebra::at_least_zero(const Dimension& element) {
  const auto polynomial = polynomial_of(element);
  if (is_not_negative(element) || !polynomial) {
    return is_not_negative(element) ? element : Dimension();
  }
  if (has_no_negative_term(sum_of({}, *polynomial, -1))) {
    return {.size = 0};
  }
  const std::string name = spell(*polynomial);
  return element_for(
      atom_for(Kind::AtLeastZero, {*polynomial}, name.empty() ? "" : "max(" + name + ", 0)"));
}

Dimension SizeAlgebra::broadcast(const Dimension& left, const Dimension& right) {
  if (left.size || right.size) {
    return left.size == 1 || (right.size && right.size != 1) ? right : left;
  }
  if (left.symbol == right.symbol) {
    return left;
  }
  std::set<Polynomial> sizes;
  for (const auto& each : {polynomial_of(left), polynomial_of(right)}) {
    if (!each) {
      return {};
    }
    const Atom* const atom = lone_atom(*each, Kind::Broadcast);
    const std::vector<Polynomial> members = atom != nullptr ? atom->operands : std::vector{*each};
    sizes.insert(members.begin(), members.end());
  }
  // Beside n, min(n, 512) is n or 1, or the node fails.
  std::vector<Polynomial> kept;
  std::ranges::copy_if(sizes, std::back_inserter(kept), [&](const Polynomial& size) {
    const Atom* const atom = lone_atom(size, Kind::Minimum);
    return atom == nullptr || !number_in(atom->operands[1]) || !sizes.contains(atom->operands[0]);
  });
  if (kept.size() == 1) {
    return element_for(kept.front(), /*is_size=*/true);
  }
  std::set<std::string> names;
  for (const Polynomial& size : kept) {
    const Atom* const atom = lone_atom(size, Kind::Minimum);
    const bool is_cut_short = atom != nullptr && number_in(atom->operands[1]) &&
                              std::ranges::any_of(kept, [&](const Polynomial& other) {
                                return spell(other) == spell(atom->operands[0]);
                              });
    names.insert(spell(is_cut_short ? atom->operands[0] : size));
  }
  const std::string name = names.size() == 1 ? *names.begin() : "";
  return kept.size() > kMostBroadcastSizes
             ? new_symbol(name)
             : element_for(atom_for(Kind::Broadcast, std::move(kept), name));
}

Dimension SizeAlgebra::unless_zero(const Dimension& size, const Dimension& other) {
  const auto usual = polynomial_of(size);
  const auto instead = polynomial_of(other);
  if (!usual || !instead) {
    return new_symbol(name_of(size));
  }
  const Atom* const atom = lone_atom(*usual, Kind::UnlessZero);
  const bool changes_nothing =
      usual->contains(Term()) ? has_no_negative_term(*usual)
                              : atom != nullptr && (atom->operands[1] == instead ||
                                                    number_in(atom->operands[1]).value_or(0) != 0);
  return changes_nothing || usual == instead
             ? size
             : element_for(atom_for(Kind::UnlessZero, {*usual, *instead}, name_of(size)));
}

}  // namespace graftwork::analysis
