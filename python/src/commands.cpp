#include <algorithm>

#include "graftwork/graph/copy.h"
#include "internal/base/text.h"
#include "internal/commands/command.h"
#include "long_call.h"

// The commands, with Python's values as their settings.
namespace graftwork::python {
namespace {

using commands::Json;
using commands::Setting;
using commands::Spelling;

struct Outcome {
  std::string document;
  std::string summary;
  std::string failure;
  ModelPtr model;
  std::vector<std::pair<std::string, Tensor>> arrays;
};

/// From what graftwork._dispatch makes of a keyword's value.
Setting to_setting(nb::handle value, const commands::Description& command) {
  if (nb::isinstance<nb::dict>(value)) {
    Setting::Map entries;
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      entries.emplace_back(to_string(nb::cast<nb::bytes>(key)), to_setting(item, command));
    }
    return {std::move(entries)};
  }
  if (nb::isinstance<nb::list>(value)) {
    Setting::List items;
    for (const nb::handle item : value) {
      items.push_back(to_setting(item, command));
    }
    return {std::move(items)};
  }
  if (nb::isinstance<HeldModel>(value)) {
    auto& model = nb::cast<HeldModel&>(value);
    if (!command.takes_broken_models) {
      model.settle();
    }
    // A copy, since another thread may edit the model once the GIL is let go.
    return {std::make_shared<const Model>(copy_model(model))};
  }
  if (nb::isinstance<nb::bytes>(value)) {
    return {to_string(nb::borrow<nb::bytes>(value))};
  }
  if (value.is_none()) {
    return {};
  }
  return std::visit([](const auto& scalar) { return Setting{scalar}; },
                    nb::cast<std::variant<bool, int64_t, uint64_t, double, Tensor>>(value));
}

TaskRunner task_runner(nb::handle run_tasks, LongCall& call) {
  if (run_tasks.is_none()) {
    return {};
  }
  return [run_tasks, &call](const std::vector<std::string>& tasks) {
    std::vector<std::string> results;
    call.call_python([&] {
      std::vector<nb::bytes> given;
      std::ranges::transform(tasks, std::back_inserter(given), to_python_bytes);
      const auto taken = nb::cast<std::vector<nb::bytes>>(run_tasks(given));
      std::ranges::transform(taken, std::back_inserter(results), to_string);
    });
    return results;
  };
}

Outcome to_python(commands::Outcome done) {
  auto& [document, text, warnings] = done.report;
  document["warnings"] = warnings;
  Outcome outcome = {commands::serialize(document), text.str(), printable(done.failure)};
  if (done.model) {
    outcome.model = std::make_shared<HeldModel>(std::move(*done.model));
  }
  for (const auto& [name, tensor] : done.arrays) {
    outcome.arrays.emplace_back(name, tensor);
  }
  return outcome;
}

Outcome call_command(const std::string& name, nb::handle settings, const nb::bytes& interpreter,
                     nb::handle watcher, nb::handle run_tasks) {
  const commands::Description* const command = commands::find_command(name);
  if (command == nullptr) {
    throw misuse("there is no command " + name);
  }
  const auto given = std::get<Setting::Map>(to_setting(settings, *command).value);
  LongCall call(watcher);
  const commands::Context context = {.spelling = Spelling::Keyword,
                                     .on_progress = call.execution().on_progress,
                                     .returns_models = true,
                                     .run_tasks = task_runner(run_tasks, call),
                                     .python = to_string(interpreter)};
  Outcome outcome;
  call.run([&] { outcome = to_python(run_command(*command, given, context)); });
  return outcome;
}

Json describe_options(const std::vector<commands::OptionSpec>& options) {
  Json list = Json::array();
  for (const commands::OptionSpec& option : options) {
    list.push_back({{"keyword", option.keyword()},
                    {"help", option.help},
                    {"type", option.python_type},
                    {"choices", option.choices},
                    {"is_required", option.is_required},
                    {"is_positional", !option.names.starts_with('-')},
                    {"parameter", option.parameter}});
  }
  return list;
}

/// JSON, from which scripts/python_commands.py writes the functions.
std::string describe_commands() {
  Json all = Json::object();
  for (const commands::Description& command : commands::all_commands()) {
    all[commands::to_keyword(command.name)] = {
        {"summary", command.summary},
        {"note", command.python_note},
        {"makes_model", command.makes_model},
        {"options", describe_options(options_of(command, Spelling::Keyword))},
        {"step_options", command.make_step
                             ? describe_options(step_options_of(command, Spelling::Keyword))
                             : Json()}};
  }
  return all.dump();
}

}  // namespace

void bind_commands(nb::module_& module) {
  nb::class_<Outcome>(module, "Outcome")
      .def_ro("document", &Outcome::document)
      .def_prop_ro("text", [](const Outcome& self) { return to_python_bytes(self.summary); })
      .def_prop_ro("failure", [](const Outcome& self) { return to_python_bytes(self.failure); })
      .def_prop_ro(
          "model",
          [](const Outcome& self) { return self.model ? std::optional(self.model) : std::nullopt; })
      .def_prop_ro("arrays", [](const Outcome& self) { return self.arrays; });
  module.def("run_command", call_command, "name"_a, "settings"_a, "python"_a, "watcher"_a.none(),
             "run_tasks"_a.none());
  module.def("describe_commands", describe_commands);
}

}  // namespace graftwork::python
