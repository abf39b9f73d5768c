#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/model_io.h"
#include "cli/spelling.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/names.h"
#include "internal/graph/lookup.h"
#include "long_call.h"

// The command line's own commands, with Python in place of the terminal.
namespace graftwork::python {
namespace {

using Setting = std::variant<bool, std::vector<nb::bytes>>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct Outcome {
  std::string document;
  std::string summary;
  std::string failure;
  ModelPtr model;
  NamedTensors arrays;
};

class Host final : public cli::Console {
 public:
  Host(nb::handle watcher, nb::handle run_tasks) : call(watcher), run_tasks_(run_tasks) {}

  void report(cli::Json document, const cli::Text& text,
              const std::vector<std::string>& warnings) override {
    document["warnings"] = warnings;
    outcome.document = cli::with_flags(cli::serialize(document));
    outcome.summary = text.str();
  }

  void fail(std::string_view cause) override { outcome.failure = printable(cause); }

  const Model* held_model(const std::string& word) const override {
    return models.contains(word) ? &models.at(word) : nullptr;
  }

  const std::vector<Sample>* held_samples(const std::string& word) const override {
    return samples.contains(word) ? &samples.at(word) : nullptr;
  }

  bool keeps_results() const override { return true; }
  void keep(const Model& result) override {
    outcome.model = std::make_shared<HeldModel>(copy_model(result));
  }

  void keep(const Sample& outputs) override {
    for (const auto& [name, tensor] : outputs) {
      outcome.arrays.emplace_back(name, tensor);
    }
  }

  TaskRunner task_runner() override {
    if (run_tasks_.is_none()) {
      return {};
    }
    return [this](const std::vector<std::string>& tasks) {
      std::vector<std::string> results;
      call.call_python([&] {
        std::vector<nb::bytes> given;
        std::ranges::transform(tasks, std::back_inserter(given), to_python_bytes);
        const auto taken = nb::cast<std::vector<nb::bytes>>(run_tasks_(given));
        std::ranges::transform(taken, std::back_inserter(results), to_string);
      });
      return results;
    };
  }

  LongCall call;
  std::map<std::string, Model> models;
  std::map<std::string, std::vector<Sample>> samples;
  Outcome outcome;

 private:
  void show_progress(const Progress& progress) override { call.report(progress); }

  nb::handle run_tasks_;
};

class LoadCommand final : public cli::ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  cli::Description describe() const override { return {"load"}; }

  void run() override {
    if (input_is_checkpoint()) {
      throw Error(ErrorCode::Unsupported, "is a checkpoint and has no graph; use load_state_dict",
                  input());
    }
    console().keep(load());
    console().report({{"input", input()}}, {}, {});
  }

 private:
  bool reads_tensorflow() const override { return true; }
};

std::unique_ptr<cli::Command> make_command(const std::string& name, Host& host) {
  for (std::unique_ptr<cli::Command>& command : cli::make_commands(host)) {
    if (command->describe().name == name) {
      return std::move(command);
    }
  }
  return std::make_unique<LoadCommand>(host);
}

std::vector<cli::Argument> arguments_of(cli::Command& command, Host& host) {
  return cli::concatenated(command.arguments(), {host.verbose_argument()});
}

/// "-o,--output" is `output`, and "MODEL" is `model`.
std::string keyword_of(const cli::Argument& argument) {
  const std::string& names = argument.names;
  const size_t start = names.starts_with('-') ? names.find("--") + 2 : 0;
  std::string name = names.substr(start, names.find(',', start) - start);
  std::ranges::replace(name, '-', '_');
  return lower_case(name);
}

struct Setter {
  const cli::Argument* argument;
  const Setting* setting;

  Error expected(const std::string& what) const {
    return misuse(keyword_of(*argument) + " takes " + what);
  }

  std::vector<std::string> words() const {
    const auto* const given = std::get_if<std::vector<nb::bytes>>(setting);
    if (given == nullptr) {
      throw expected("a value, and not True or False");
    }
    std::vector<std::string> words;
    for (const nb::bytes& word : *given) {
      const std::vector<std::string>& choices = argument->choices;
      words.push_back(to_string(word));
      if (words.back().find('\0') != std::string::npos) {
        throw expected("no null character");
      }
      if (!choices.empty() && std::ranges::count(choices, words.back()) == 0) {
        throw expected(fmt::format("one of {}, not '{}'", fmt::join(choices, ", "), words.back()));
      }
    }
    return words;
  }

  void operator()(std::vector<std::string>* list) const { *list = words(); }

  void operator()(std::string* text) const {
    if (words().size() != 1) {
      throw expected("one value");
    }
    *text = words().front();
  }

  void operator()(bool* flag) const {
    if (!std::holds_alternative<bool>(*setting)) {
      throw expected("True or False");
    }
    *flag = std::get<bool>(*setting);
  }

  void operator()(uint64_t* number) const {
    std::string word;
    (*this)(&word);
    const std::optional<uint64_t> parsed = to_number<uint64_t>(word);
    if (!parsed) {
      throw expected("a whole number from 0 up");
    }
    *number = *parsed;
  }

  void operator()(std::optional<std::string>* text) const {
    if (const bool* const is_on = std::get_if<bool>(setting)) {
      *text = *is_on ? std::optional<std::string>("") : std::nullopt;
    } else {
      (*this)(&text->emplace());
    }
  }
};

void apply(std::map<std::string, Setting> settings, cli::Command& command, Host& host) {
  std::vector<std::string> keywords;
  for (const cli::Argument& argument : arguments_of(command, host)) {
    const std::string& keyword = keywords.emplace_back(keyword_of(argument));
    if (const auto setting = settings.extract(keyword)) {
      std::visit(Setter{&argument, &setting.mapped()}, argument.target);
    } else if (argument.required && keyword != "output") {
      throw misuse(command.describe().name + " needs " + keyword);
    }
  }
  if (!settings.empty()) {
    const std::string& unknown = settings.begin()->first;
    throw misuse(fmt::format("{} has no option '{}'{}", command.describe().name, unknown,
                             suggest_names(unknown, keywords)));
  }
}

Outcome run_command(const std::string& name, const std::map<std::string, Setting>& settings,
                    const std::map<std::string, ModelPtr>& models,
                    const std::map<std::string, std::vector<NamedTensors>>& samples,
                    nb::handle watcher, nb::handle run_tasks) {
  Host host(watcher, run_tasks);
  // Copies, since another thread may edit a model once the GIL is let go.
  for (const auto& [word, model] : models) {
    if (name != "inspect" && name != "draw") {  // These help to find what an edit has broken.
      model->settle();
    }
    host.models.emplace(word, copy_model(*model));
  }
  for (const auto& [word, list] : samples) {
    for (const NamedTensors& tensors : list) {
      Sample& sample = host.samples[word].emplace_back();
      for (const auto& [key, tensor] : tensors) {
        sample.push_back({key, tensor});
      }
    }
  }
  const std::unique_ptr<cli::Command> command = make_command(name, host);
  apply(settings, *command, host);
  host.call.run([&] { command->execute(); });
  return std::move(host.outcome);
}

/// By command, each keyword with its help.
std::map<std::string, std::vector<std::pair<std::string, std::string>>> describe_commands() {
  const nb::object none = nb::none();
  Host host(none, none);
  cli::CommandList commands = cli::make_commands(host);
  commands.push_back(std::make_unique<LoadCommand>(host));
  std::map<std::string, std::vector<std::pair<std::string, std::string>>> descriptions;
  for (const auto& command : commands) {
    for (const cli::Argument& argument : arguments_of(*command, host)) {
      descriptions[command->describe().name].emplace_back(keyword_of(argument), argument.help);
    }
  }
  return descriptions;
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
  module.def("run_command", run_command, "name"_a, "settings"_a, "models"_a, "samples"_a,
             "watcher"_a.none(), "run_tasks"_a.none());
  module.def("describe_commands", describe_commands);
}

}  // namespace graftwork::python
