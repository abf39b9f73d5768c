#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "internal/formats/onnx/symbols.h"

namespace graftwork::analysis {

/// Arithmetic on numbers and symbols. Equal expressions get one symbol, whose name spells them out,
/// as "(height + 1)//2" does. A result is unknown if an operand is, or if it would be long.
class SizeAlgebra {
 public:
  using NewSymbol = std::function<Dimension(const std::string& name)>;

  explicit SizeAlgebra(NewSymbol new_symbol) : new_symbol_(std::move(new_symbol)) {}

  Dimension new_symbol(const std::string& name = {}) const { return new_symbol_(name); }

  Dimension add(const Dimension& left, const Dimension& right);
  Dimension subtract(const Dimension& left, const Dimension& right);
  Dimension multiply(const Dimension& left, const Dimension& right);
  Dimension product(const std::vector<Dimension>& factors);

  /// Rounds down. The divisor is a positive number, or a product that divides each term.
  Dimension divide(const Dimension& dividend, const Dimension& divisor);

  /// Of two sizes.
  Dimension minimum(const Dimension& left, const Dimension& right);
  Dimension at_least_zero(const Dimension& element);

  /// What two sizes broadcast to.
  Dimension broadcast(const Dimension& left, const Dimension& right);

  /// `size`, or `other` where that is 0. It has the name of `size`.
  Dimension unless_zero(const Dimension& size, const Dimension& other);

  /// For a result that is the size of a tensor, and so is not negative after all.
  static Dimension as_size(Dimension element);

 private:
  /// An atom is a size that is no sum or product of others.
  using Term = std::multiset<size_t>;
  using Polynomial = std::map<Term, int64_t>;

  enum class Kind : uint8_t { Plain, Quotient, Minimum, AtLeastZero, Broadcast, UnlessZero };

  struct Atom {
    Kind kind = Kind::Plain;
    std::vector<Polynomial> operands;
    Dimension symbol;
  };

  std::optional<Polynomial> polynomial_of(const Dimension& element);
  Dimension element_for(const std::optional<Polynomial>& polynomial, bool is_size = false);
  Polynomial atom_for(Kind kind, std::vector<Polynomial> operands, const std::string& name);
  const Atom* lone_atom(const Polynomial& polynomial, Kind kind) const;
  std::optional<Polynomial> floor_quotient(const Polynomial& dividend, int64_t divisor);
  std::string spell(const Polynomial& polynomial) const;

  NewSymbol new_symbol_;
  std::vector<Atom> atoms_;
  std::map<std::pair<Kind, std::vector<Polynomial>>, size_t> atom_indices_;
  std::unordered_map<std::string, Polynomial> by_symbol_;
  std::map<Polynomial, Dimension> symbols_;
};

}  // namespace graftwork::analysis
