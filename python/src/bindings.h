#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "graftwork/graph/names.h"
#include "internal/analysis/inference_on_demand.h"
#include "internal/analysis/type_guard.h"

namespace graftwork::python {

namespace nb = nanobind;
using namespace nb::literals;

/// A model that Python may edit freely. Its types are checked before a command takes it.
class HeldModel : public Model {
 public:
  explicit HeldModel(Model model) : Model(std::move(model)) {}

  /// Call it before each edit. Throws while a pattern is being searched for.
  void begin_edit();

  /// As above, for an edit of that value, node or graph.
  template <typename Part>
  void begin_edit(const Part& part) {
    begin_edit();
    if (types_) {
      types_->forget(part);
    }
  }

  /// As declared while that is whole and no edit may have outdated it, and else inferred.
  ValueType type_of(const Value& value);

  /// A name that no value has, for a new value of `graph`.
  std::string fresh_name(const std::string& wanted, const Graph& graph);

  /// Throws if the edits have made a node invalid, and brings the declared types up to date.
  void settle();

  bool is_being_searched = false;

 private:
  std::optional<TypeGuard> guard_;
  std::unique_ptr<InferenceOnDemand> types_;
  std::optional<NameSupply> names_;
};

using ModelPtr = std::shared_ptr<HeldModel>;

void bind_tensors(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_models(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_patterns(nb::module_& module);
void bind_network(nb::module_& module);
void bind_layers(nb::module_& module);

inline Error misuse(const std::string& cause) { return {ErrorCode::InvalidArgument, cause}; }

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_python_bytes(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace graftwork::python
