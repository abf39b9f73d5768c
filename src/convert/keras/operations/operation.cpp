#include "convert/keras/operations/operation.h"

#include <absl/strings/str_split.h>

#include <algorithm>

namespace graftwork::keras {
namespace {

bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// Whether any number in it passes the test.
bool has_number(const Setting& literal, bool (*test)(const Setting&)) {
  const auto* const list = literal.get<Setting::List>();
  return list == nullptr ? test(literal) : std::ranges::any_of(*list, [&](const Setting& item) {
    return has_number(item, test);
  });
}

/// A constant takes the type of the tensors beside it, if that is of its kind.
DType common_type(std::span<const Argument* const> arguments) {
  DType dtype = DType::Bool;
  for (const Argument* const argument : arguments) {
    for (const Masked& each : argument->tensors) {
      dtype = wider(dtype, is_half(each.data().dtype()) ? DType::Float32 : each.data().dtype());
    }
  }
  for (const Argument* const argument : arguments) {
    if (kind_of(dtype) != DTypeKind::Float &&
        has_number(argument->literal,
                   [](const Setting& each) { return each.get<double>() != nullptr; })) {
      dtype = DType::Float32;
    }
    if (dtype == DType::Bool && has_number(argument->literal, [](const Setting& each) {
          return each.get<int64_t>() != nullptr;
        })) {
      dtype = DType::Int32;
    }
  }
  return dtype;
}

/// `tensors` are those that are left of an argument's, in order.
Expr pack(Builder& builder, const Setting& literal, std::span<const Masked>& tensors, DType dtype) {
  if (tensors_in(literal).empty()) {
    return builder.constant(to_tensor("an operand", literal, dtype));
  }
  const auto* const list = literal.get<Setting::List>();
  if (list == nullptr && (literal.get<TensorName>() == nullptr || tensors.empty())) {
    throw bad_setting("an operand", literal);
  }
  if (list == nullptr) {
    return cast(std::exchange(tensors, tensors.subspan(1)).front().data(), dtype);
  }
  Exprs rows;
  for (const Setting& item : *list) {
    rows.push_back(unsqueeze(pack(builder, item, tensors, dtype), {0}));
  }
  return concat(rows);
}

}  // namespace

const Argument& Operation::argument(size_t place, std::string_view names) const {
  const Argument* found = &call_->argument(place, {});
  for (const std::string_view name : absl::StrSplit(names, ' ', absl::SkipEmpty())) {
    const Argument& named = call_->argument(Call::kByKeyword, {name});
    found = found->literal.is_null() ? &named : found;
  }
  return *found;
}

Expr Operation::value_of(const Argument& argument, DType dtype) const {
  std::span<const Masked> tensors = argument.tensors;
  return pack(call_->builder(), argument.literal, tensors, dtype);
}

Expr Operation::tensor(size_t place, std::string_view names) const {
  return promoted({names}, place).front();
}
Expr Operation::floats(size_t place, std::string_view names) const {
  return as_floats(tensor(place, names));
}

Expr Operation::optional(size_t place, std::string_view names, DType dtype) const {
  const Argument& given = argument(place, names);
  return given.literal.is_null() ? Expr() : value_of(given, dtype);
}

Exprs Operation::promoted(std::initializer_list<std::string_view> names, size_t first) const {
  std::vector<const Argument*> arguments;
  for (const std::string_view each : names) {
    arguments.push_back(&argument(first + arguments.size(), each));
  }
  const DType dtype = common_type(arguments);
  Exprs values;
  for (const Argument* const each : arguments) {
    values.push_back(value_of(*each, dtype));
  }
  return values;
}

Exprs Operation::items(size_t place, std::string_view names) const {
  const Argument& given = argument(place, names);
  const auto* const list = given.literal.get<Setting::List>();
  if (list == nullptr || list->empty()) {
    throw bad_setting("an operand", given.literal);
  }
  const DType dtype = common_type(std::array{&given});
  std::span<const Masked> tensors = given.tensors;
  Exprs values;
  for (const Setting& item : *list) {
    values.push_back(pack(call_->builder(), item, tensors, dtype));
  }
  return values;
}

Exprs Operation::all_positional() const {
  std::vector<const Argument*> arguments;
  while (!argument(arguments.size(), {}).literal.is_null()) {
    arguments.push_back(&argument(arguments.size(), {}));
  }
  if (arguments.empty()) {
    throw unsupported("it is given no tensors");
  }
  Exprs values;
  for (const Argument* const each : arguments) {
    values.push_back(value_of(*each, common_type(arguments)));
  }
  return values;
}

const Setting& Operation::setting(std::string_view names) const {
  return argument(Call::kByKeyword, names).literal;
}

int64_t Operation::integer(std::string_view names, std::optional<int64_t> usual) const {
  return !has(names) && usual ? *usual : to_integer(names, setting(names));
}

Integers Operation::integers(std::string_view names, const Integers& usual) const {
  return has(names) ? to_integers(names, setting(names)) : usual;
}

Integers Operation::pair(std::string_view names, const Integers& usual) const {
  const Integers sizes = integers(names, usual);
  if (sizes.empty() || sizes.size() > 2) {
    throw bad_setting(names, setting(names));
  }
  return {sizes.front(), sizes.back()};
}

double Operation::real(std::string_view names, std::optional<double> usual) const {
  return !has(names) && usual ? *usual : to_real(names, setting(names));
}

bool Operation::flag(std::string_view names, bool usual) const {
  return to_flag(names, setting(names), usual);
}

std::string Operation::text(std::string_view names, const std::string& usual) const {
  if (has(names) && setting(names).text().empty()) {
    throw bad_setting(names, setting(names));
  }
  return has(names) ? setting(names).text() : usual;
}

DType Operation::dtype(std::string_view names, DType usual) const {
  const std::string name = text(names, name_of(usual));
  for (const DType each :
       {DType::Float32, DType::Float16, DType::BFloat16, DType::Float64, DType::Bool, DType::Int8,
        DType::Int16, DType::Int32, DType::Int64, DType::UInt8, DType::UInt16, DType::UInt32}) {
    if (name_of(each) == name) {
      return each;
    }
  }
  throw bad_setting("dtype", setting(names));
}

void Operation::require_off(std::string_view name) const {
  if (flag(name)) {
    throw bad_setting(name, setting(name));
  }
}

bool Operation::has_channels_first() const {
  const std::string format = text("data_format", "channels_last");
  return format == "channels_first" || format.starts_with("NC");
}

Expr Operation::sizes(std::string_view names) const {
  return value_of(argument(Call::kByKeyword, names), DType::Int64);
}

Rule operation(std::string_view classes, std::function<Outputs(const Operation&)> build) {
  LayerBuilder builder = [build = std::move(build)](Call& call) {
    const Operation called(call);
    if (const Setting& policy = called.setting("bad_indices_policy"); policy.text() == "IGNORE") {
      throw bad_setting("bad_indices_policy", policy);
    }
    const Exprs results = build(called).all;
    return Values(results.begin(), results.end());
  };
  return {absl::StrSplit(classes, ' '),
          [builder = std::move(builder)](Settings& /*settings*/) { return builder; }};
}

Rule of_complex(std::string_view classes, std::function<Outputs(const Operation&)> build) {
  Rule rule = operation(classes, std::move(build));
  rule.takes_complex = true;
  return rule;
}

DType wider(DType one, DType other) {
  if (one == other || one == DType::Bool || other == DType::Bool) {
    return one == DType::Bool ? other : one;
  }
  if (is_integer(one) != is_integer(other)) {
    return is_integer(one) ? other : one;
  }
  if (kind_of(one) != kind_of(other)) {
    return std::max(bits_of(one), bits_of(other)) > 32 ? DType::Int64 : DType::Int32;
  }
  return bits_of(one) > bits_of(other) ? one : other;
}

Expr as_floats(const Expr& x) { return x.is_float() ? x : to_float(x); }

Expr converted(const Expr& x, DType dtype) {
  return is_half(dtype) ? to_float(cast(x, dtype)) : cast(x, dtype);
}

}  // namespace graftwork::keras
