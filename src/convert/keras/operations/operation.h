#pragma once

#include "convert/keras/rules.h"

// What `x * 2`, `keras.ops.mean(x)` or `tf.reshape(x, ...)` leave in a model. Their settings are
// arguments, which Keras 3 and TensorFlow name differently.
namespace graftwork::keras {

/// Reads the arguments of an operation's call. `names` has each of an argument's names, between
/// spaces.
class Operation {
 public:
  explicit Operation(Call& call) : call_(&call) {}

  bool is_from_tensorflow() const { return call_->version() == 2; }
  int version() const { return call_->version(); }

  /// An argument that is a tensor, a constant or a list of either. Half floats become float32.
  Expr tensor(size_t place = 0, std::string_view names = {}) const;
  Expr floats(size_t place = 0, std::string_view names = {}) const;

  /// The first argument; without an axis, all its elements in a row.
  Expr flat_without_axis() const { return has("axis") ? tensor() : as_vector(tensor()); }

  /// Left out if it is not given.
  Expr optional(size_t place, std::string_view names, DType dtype) const;

  /// The arguments from `first` on, one for each of the names, in the type that NumPy's rules give
  /// them.
  Exprs promoted(std::initializer_list<std::string_view> names, size_t first = 0) const;

  /// The items of an argument that is a list, in one type.
  Exprs items(size_t place = 0, std::string_view names = {}) const;

  /// Those that are given by position.
  Exprs all_positional() const;

  // Settings:
  const Setting& setting(std::string_view names) const;
  bool has(std::string_view names) const { return !setting(names).is_null(); }
  int64_t integer(std::string_view names, std::optional<int64_t> usual = {}) const;
  Integers integers(std::string_view names, const Integers& usual = {}) const;
  Integers pair(std::string_view names, const Integers& usual = {}) const;  ///< Or one for both.
  double real(std::string_view names, std::optional<double> usual = {}) const;
  bool flag(std::string_view names, bool usual = false) const;
  std::string text(std::string_view names, const std::string& usual = {}) const;
  DType dtype(std::string_view names, DType usual) const;

  void require_off(std::string_view name) const;
  bool has_channels_first() const;

  /// Sizes or indices, as int64. Some may be tensors.
  Expr sizes(std::string_view names) const;

  const Argument& argument(size_t place, std::string_view names) const;

 private:
  Expr value_of(const Argument& argument, DType dtype) const;

  Call* call_;
};

using Called = const Operation&;

/// One result or several.
struct Outputs {
  Outputs(Expr only) : all{only} {}
  Outputs(Exprs all) : all(std::move(all)) {}

  Exprs all;
};

/// `classes` has the names, between spaces.
Rule operation(std::string_view classes, std::function<Outputs(const Operation&)> build);

/// As `operation`, for one that takes complex tensors. Every other one refuses them.
Rule of_complex(std::string_view classes, std::function<Outputs(const Operation&)> build);

/// `build` is given the first argument as [batch, height, width, channels].
Rule image_operation(std::string_view classes, Expr (*build)(const Operation&, const Expr&));

Outputs rearranged(const Operation& call);

/// The type that NumPy's rules give two operands.
DType wider(DType one, DType other);

/// Integers and bools become float32.
Expr as_floats(const Expr& x);

/// A cast as Keras means it here: to a half float it only rounds, and the result is float32.
Expr converted(const Expr& x, DType dtype);

}  // namespace graftwork::keras
