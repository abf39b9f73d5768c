#pragma once

#include <span>
#include <string>
#include <vector>

#include "graftwork/surgery/type_search.h"

// The types of tensors that become inputs or outputs.
namespace graftwork::surgery {

/// Throws if an input or output of that type would lack a dtype, or a new one a rank.
void require_declarable(const Value& value, const ValueType& type, bool is_new,
                        const std::string& failure);

/// A type to declare for each of these values of the main graph, as far as it can be found.
/// If the model had to be run and that failed, `failure` says why.
std::vector<ValueType> find_types(const Model& model, std::span<Value* const> values,
                                  const TypeSearch& search, std::string& failure);

}  // namespace graftwork::surgery
