#include "graftwork/network/network.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include "graftwork/graph/copy.h"
#include "values.h"
#include "variables.h"

namespace graftwork::python {
namespace {

using Inputs = std::vector<std::optional<VariableLike>>;
using Types = std::vector<std::pair<nb::object, std::optional<Sizes>>>;

template <typename T>
using Ranges = std::map<std::string, std::tuple<T, T, T>>;

/// `Network::Scope` cannot move, and Python ends it when it says so.
struct OpenScope {
  std::unique_ptr<Network::Scope> scope;
};

Network::Variables to_variables(const Inputs& inputs, Network& network) {
  Network::Variables variables;
  for (const std::optional<VariableLike>& input : inputs) {
    variables.push_back(input ? to_variable(*input, network) : Variable());
  }
  return variables;
}

std::vector<std::optional<Variable>> from_variables(const Network::Variables& variables) {
  std::vector<std::optional<Variable>> inputs;
  for (const Variable& variable : variables) {
    inputs.push_back(variable.is_given() ? std::optional(variable) : std::nullopt);
  }
  return inputs;
}

std::vector<ValueType> to_types(const Types& types) {
  std::vector<ValueType> result;
  for (const auto& [dtype, shape] : types) {
    result.push_back(to_type(dtype, shape));
  }
  return result;
}

template <typename T>
std::map<std::string, MinOptMax<T>> to_ranges(const Ranges<T>& ranges) {
  std::map<std::string, MinOptMax<T>> result;
  for (const auto& [name, range] : ranges) {
    result.emplace(name, std::make_from_tuple<MinOptMax<T>>(range));
  }
  return result;
}

void bind_handles(nb::module_& module) {
  nb::class_<Variable> variable(module, "Variable",
                                "A tensor of a network, with NumPy's operators and indexing.");
  nb::class_<Layer> layer(module, "Layer", "A node of a network.");
  bind_variable(variable);

  nb::class_<PluginSpec>(module, "Plugin", "What TensorRT looks a plugin up by, and its fields.")
      .def(
          "__init__",
          [](PluginSpec* self, const std::string& name, const PythonAttributes& fields,
             const std::string& version, const std::string& name_space) {
            new (self) PluginSpec{name, version, name_space, to_attributes(fields)};
          },
          "name"_a, "fields"_a = nb::dict(), nb::kw_only(), "version"_a = "1", "namespace"_a = "")
      .def_ro("name", &PluginSpec::name)
      .def_ro("version", &PluginSpec::version)
      .def_ro("namespace", &PluginSpec::name_space)
      .def_prop_ro("fields", [](const PluginSpec& self) { return from_attributes(self.fields); });

  layer.def_prop_ro("name", &Layer::name)
      .def("__eq__",
           [](const Layer& self, nb::handle other) {
             return nb::isinstance<Layer>(other) && self == nb::cast<Layer>(other);
           })
      .def("__hash__", &Layer::hash)
      .def_prop_ro("op", [](const Layer& self) { return self.op().type; })
      .def_prop_ro("module", &Layer::module)
      .def_prop_ro("inputs", [](const Layer& self) { return from_variables(self.inputs()); })
      .def_prop_ro("outputs", &Layer::outputs)
      .def_prop_ro("plugin", &Layer::plugin)
      .def(
          "attribute",
          [](const Layer& self, const std::string& name) {
            return from_attribute(self.attribute(name).value_or(AttributeValue()));
          },
          "name"_a)
      .def("__repr__", [](const Layer& self) { return "<Layer '" + self.name() + "'>"; });

  const nb::class_<Body> body(module, "Body", "A graph for an attribute of If, Loop or Scan.");
  nb::class_<OpenScope>(module, "Scope").def("close", [](OpenScope& self) { self.scope.reset(); });
}

void bind_building(nb::class_<Network>& network) {
  // NOLINTBEGIN(modernize-make-unique): it would have to move the scope.
  network
      .def("open_module",
           [](Network& self, const std::string& name) {
             return OpenScope{std::unique_ptr<Network::Scope>(new auto(self.module(name)))};
           })
      .def("open_dtype", [](Network& self, nb::handle dtype) {
        return OpenScope{
            std::unique_ptr<Network::Scope>(new auto(self.with_dtype(to_dtype(dtype))))};
      });
  // NOLINTEND(modernize-make-unique)
  network
      .def(
          "input",
          [](Network& self, const std::string& name, nb::handle dtype,
             const std::vector<std::variant<int64_t, std::string>>& shape) {
            std::vector<Dim> dimensions;
            for (const auto& size : shape) {
              dimensions.push_back(std::visit([](const auto& value) { return Dim(value); }, size));
            }
            return self.input(name, to_dtype(dtype), dimensions, caller());
          },
          "name"_a, "dtype"_a, "shape"_a)
      .def(
          "mark_output",
          [](Network& self, const VariableLike& variable, const std::string& name,
             nb::handle dtype) {
            return self.mark_output(to_variable(variable, self), name, to_dtype(dtype), caller());
          },
          "variable"_a, "name"_a, "dtype"_a = nb::none())
      .def(
          "add_layer",
          [](Network& self, const std::string& op, const Inputs& inputs,
             const PythonAttributes& attributes, size_t output_count, const std::string& domain) {
            return self.add_layer({op, domain}, to_variables(inputs, self),
                                  to_attributes(attributes), output_count, caller());
          },
          "op"_a, "inputs"_a, "attributes"_a = nb::dict(), nb::kw_only(), "output_count"_a = 1,
          "domain"_a = "")
      .def(
          "body",
          [](Network& self, const Types& input_types,
             const std::function<Inputs(Network::Variables)>& build) {
            const auto build_variables = [&](const Network::Variables& inputs) {
              return to_variables(build(inputs), self);
            };
            return Body{self.body(to_types(input_types), build_variables, caller())};
          },
          "input_types"_a, "build"_a, nb::keep_alive<0, 1>(),
          "Each type is a dtype and a shape. `build` may use the variables around it.")
      .def(
          "constant",
          [](Network& self, nb::handle array) { return self.constant(to_tensor(array)); },
          "array"_a)
      .def(
          "scalar",
          [](Network& self, double value, nb::handle dtype) {
            return self.scalar(value, to_dtype(dtype), caller());
          },
          "value"_a, "dtype"_a = nb::none())
      .def("integers", &Network::integers, "values"_a);
}

void bind_parameters(nb::class_<Network>& network) {
  network
      .def(
          "parameter",
          [](Network& self, const std::string& name, const Shape& shape, nb::handle dtype,
             const std::string& key) {
            return self.parameter(name, shape, {.dtype = to_dtype(dtype), .key = key}, caller());
          },
          "name"_a, "shape"_a, nb::kw_only(), "dtype"_a = nb::none(), "key"_a = "",
          "Takes its values from what is bound, and is unfilled otherwise.")
      .def("bind_tensors",
           [](Network& self, const std::map<std::string, Tensor>& tensors) {
             self.bind({tensors.begin(), tensors.end()});
           })
      .def("bind_checkpoint", &Network::bind_checkpoint, "path"_a)
      .def(
          "fill",
          [](Network& self, const std::string& key, nb::handle array) {
            self.fill(key, to_tensor(array));
          },
          "key"_a, "array"_a)
      .def("fill_xavier", &Network::fill_xavier, "seed"_a = 0)
      .def_prop_ro("unfilled_parameters", &Network::unfilled_parameters);
}

void bind_plugins_and_profiles(nb::class_<Network>& network) {
  network
      .def(
          "add_plugin",
          [](Network& self, const PluginSpec& plugin, const Inputs& inputs,
             const Types& output_types) {
            return self.add_plugin(plugin, to_variables(inputs, self), to_types(output_types),
                                   caller());
          },
          "plugin"_a, "inputs"_a, "output_types"_a)
      .def("enable_plugin", &Network::enable_plugin, "name"_a, "is_enabled"_a = true)
      .def(
          "plugin_or",
          [](Network& self, const PluginSpec& plugin, const Inputs& inputs,
             const std::function<Network::Variables()>& build) {
            return self.plugin_or(plugin, to_variables(inputs, self), build, caller());
          },
          "plugin"_a, "inputs"_a, "build"_a)
      .def(
          "add_profile",
          [](Network& self, const Ranges<int64_t>& dimensions, const Ranges<Shape>& shapes,
             const Ranges<Shape>& values) {
            self.add_profile({to_ranges(dimensions), to_ranges(shapes), to_ranges(values)},
                             caller());
          },
          "dimensions"_a = nb::dict(), nb::kw_only(), "shapes"_a = nb::dict(),
          "values"_a = nb::dict(), "Each range is the smallest, the optimal and the largest.")
      .def_prop_ro("trtexec_flags",
                   [](const Network& self) { return trtexec_flags(self.profiles()); });
}

void bind_queries_and_rewriting(nb::class_<Network>& network) {
  network.def_prop_ro("inputs", &Network::inputs)
      .def_prop_ro("outputs", &Network::outputs)
      .def_prop_ro("layers", &Network::layers)
      .def("layers_in", &Network::layers_in, "module"_a)
      .def("find_layer", &Network::find_layer, "name"_a)
      .def("find_variable", &Network::find_variable, "name"_a)
      .def(
          "replace_all_uses",
          [](Network& self, const Variable& variable, const VariableLike& replacement) {
            self.replace_all_uses(variable, to_variable(replacement, self), caller());
          },
          "variable"_a, "replacement"_a)
      .def(
          "remove", [](Network& self, const Layer& layer) { self.remove(layer, caller()); },
          "layer"_a)
      .def("remove_unused", &Network::remove_unused)
      .def("hash", &Network::hash, "with_weights"_a = false)
      .def("finish", [](const Network& self, bool strips) {
        std::vector<std::string> warnings;
        const auto model = std::make_shared<HeldModel>(
            self.to_model(strips ? Unfilled::Strip : Unfilled::Refuse, &warnings));
        return std::pair(model, warnings);
      });
}

}  // namespace

void bind_network(nb::module_& module) {
  bind_handles(module);
  nb::class_<Network> network(module, "Network");
  network
      .def("__init__", [](Network* self, const std::string& name, int64_t opset,
                          nb::handle dtype) { new (self) Network({name, opset, to_dtype(dtype)}); })
      .def("__init__",
           [](Network* self, HeldModel& model) {
             model.settle();
             new (self) Network(copy_model(model));
           })
      .def_prop_ro("opset", &Network::opset)
      .def_prop_ro("default_dtype",
                   [](const Network& self) { return name_of(self.default_dtype()); });
  bind_building(network);
  bind_parameters(network);
  bind_plugins_and_profiles(network);
  bind_queries_and_rewriting(network);
}

}  // namespace graftwork::python
