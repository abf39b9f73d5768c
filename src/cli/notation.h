#pragma once

#include <map>
#include <string>
#include <vector>

#include "graftwork/runtime/inputs.h"
#include "graftwork/surgery/extract.h"

// The notation of flags' values, which is Polygraphy's. A name may itself hold colons.
namespace graftwork::cli {

using Words = std::vector<std::string>;

/// "x:[1,batch,-1]", where a word names a dimension and -1 leaves it unnamed.
std::map<std::string, std::vector<Dimension>> parse_named_shapes(const Words& words);

/// As above, with sizes alone.
std::map<std::string, Shape> parse_fixed_shapes(const Words& words);

/// "[0,1]" under the name "", or "x:[0,1]".
std::map<std::string, ValueRange> parse_ranges(const Words& words);

/// A number from 0 up.
double parse_tolerance(const std::string& word);

/// "1e-3" under the name "", or "y:1e-3".
std::map<std::string, double> parse_tolerances(const Words& words);

/// "x", "x:float32" or "x:[1,3]:float32", where "auto" may stand for a shape or a type.
std::vector<Port> parse_ports(const Words& words, const Model& model);

/// "k=1", "k=0.5", "k='text'" or "k=[1,2]".
std::vector<Attribute> parse_attributes(const Words& words);

}  // namespace graftwork::cli
