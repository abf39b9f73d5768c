#include "plugin/scripts.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/copy.h"
#include "internal/base/child_process.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/message.h"
#include "plugin/adopt_edits.h"

namespace graftwork::plugin {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kHostScript =
#include "plugin/pattern_host.py.inc"
    ;

constexpr uint64_t kPieceBytes = uint64_t{4} << 20;

OnnxMessage skeleton_of(const Model& model, bool infer_shapes) {
  if (!infer_shapes) {
    return to_skeleton_message(model);
  }
  const Model copy = copy_model(model);
  Inference types(copy);
  types.run();
  for (Value* const value : copy.graph->values()) {
    if (value->producer() != nullptr && types.fact(value).type.is_known()) {
      value->type = declarable(types.fact(value).type);
    }
  }
  return to_skeleton_message(copy);
}

ChildProcess start_python(const std::string& python) {
  try {
    // A fixed hash seed fixes the order of sets, which patterns pass names through.
    return {{python, "-c", kHostScript},
            {"PYTHONHASHSEED=0", "PYTHONDONTWRITEBYTECODE=1", "POLYGRAPHY_AUTOINSTALL_DEPS=0"}};
  } catch (const Error& error) {
    throw Error(error.code(),
                error.cause() + "; a pattern.py needs Python; the option `python` names it",
                python);
  }
}

class Host {
 public:
  Host(const Model& model, const PluginOptions& options)
      : python_(options.python),
        skeleton_(skeleton_of(model, options.infer_shapes)),
        process_(start_python(python_)) {}

  Json ask(const Json& request) {
    process_.send(bytes_of(request.dump(-1, ' ', true, Json::error_handler_t::replace)));
    process_.send(bytes_of(skeleton_.bytes));
    while (true) {
      const Json reply = Json::parse(receive());
      if (reply.contains("error")) {
        process_.wait();
        throw Error(ErrorCode::InvalidInput, single_line(reply.at("error").get<std::string>()),
                    reply.value("file", python_),
                    reply.value("line", 0) != 0 ? "line " + reply.at("line").dump() : "");
      }
      if (!reply.contains("read")) {
        return reply.at("result");
      }
      send_tensor(reply.at("read"));
    }
  }

  Model receive_model() {
    return from_message({.bytes = receive(), .data_files = skeleton_.data_files});
  }

 private:
  std::string receive() {
    std::optional<std::string> message = process_.receive();
    if (!message) {
      throw Error(ErrorCode::Io, process_.wait() + " while it ran the patterns", python_);
    }
    return std::move(*message);
  }

  /// In pieces, and then an empty message.
  void send_tensor(const std::string& location) const {
    const auto file =
        std::ranges::find(skeleton_.data_files, location, &OnnxMessage::DataFile::location);
    const uint64_t size = file != skeleton_.data_files.end() ? file->bytes->size() : 0;
    for (uint64_t offset = 0; offset < size; offset += kPieceBytes) {
      process_.send(
          bytes_of(file->bytes->read_string(offset, std::min(kPieceBytes, size - offset))));
    }
    process_.send({});
  }

  std::string python_;
  OnnxMessage skeleton_;
  ChildProcess process_;
};

// JSON has no infinity, so a float travels as text inside an object.

ConfigAttribute::Scalar from_json(const Json& value) {
  if (value.is_object()) {
    return to_number<double>(value.at("float").get<std::string>()).value_or(0);
  }
  if (value.is_string()) {
    return value.get<std::string>();
  }
  return value.is_boolean() ? ConfigAttribute::Scalar(value.get<bool>()) : value.get<int64_t>();
}

Json to_json(const ConfigAttribute::Scalar& value) {
  if (const auto* const number = std::get_if<double>(&value)) {
    return {{"float", fmt::format("{}", *number)}};
  }
  return std::visit([](const auto& plain) { return Json(plain); }, value);
}

PluginInstance to_instance(const Json& found) {
  PluginInstance instance = {found.at("inputs"), found.at("outputs")};
  if (found.at("attributes").is_null()) {
    return instance;
  }
  std::vector<ConfigAttribute>& attributes = instance.attributes.emplace();
  for (const auto& [name, value] : found.at("attributes").items()) {
    attributes.push_back({.name = name, .is_list = value.is_array()});
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      attributes.back().values.push_back(from_json(item));
    }
  }
  return instance;
}

Json to_json(const ScriptCall& call) {
  const PluginInstance& instance = *call.instance;
  Json attributes = instance.attributes ? Json::object() : Json();
  for (const auto& [name, values, is_list] :
       instance.attributes.value_or(std::vector<ConfigAttribute>())) {
    Json list = Json::array();
    for (const ConfigAttribute::Scalar& value : values) {
      list.push_back(to_json(value));
    }
    attributes[name] = is_list ? list : list.at(0);
  }
  return {{"script", call.script.string()},
          {"op", call.op},
          {"inputs", instance.inputs},
          {"outputs", instance.outputs},
          {"attributes", attributes}};
}

bool may_have_replacer(const std::filesystem::path& script) {
  const std::string text = read_text_file(script);
  return text.find("replace_with_plugin") != std::string::npos ||
         text.find("import *") != std::string::npos;
}

}  // namespace

bool may_replace_itself(const Plugin& plugin) {
  return !plugin.script.empty() && may_have_replacer(plugin.script);
}

std::map<std::string, PluginEntry> match_scripts(const Model& model,
                                                 const std::vector<Plugin>& plugins,
                                                 const PluginOptions& options) {
  std::vector<const Plugin*> scripted;
  Json scripts = Json::array();
  for (const Plugin& plugin : plugins) {
    if (!plugin.script.empty()) {
      scripted.push_back(&plugin);
      scripts.push_back(plugin.script.string());
    }
  }
  std::map<std::string, PluginEntry> entries;
  if (scripted.empty()) {
    return entries;
  }
  const Json results = Host(model, options).ask({{"match", scripts}});
  for (size_t index = 0; index < scripted.size(); ++index) {
    const Json& result = results.at(index);
    PluginEntry& entry = entries[scripted[index]->name];
    entry = {result.at("name"), result.at("op")};
    std::ranges::transform(result.at("instances"), std::back_inserter(entry.instances),
                           to_instance);
  }
  return entries;
}

std::vector<ScriptOutcome> replace_by_scripts(Model& model, const std::vector<ScriptCall>& calls,
                                              const PluginOptions& options) {
  std::map<std::filesystem::path, bool> may_replace = {{"", false}};
  std::vector<size_t> asked;
  Json request = Json::array();
  for (size_t index = 0; index < calls.size(); ++index) {
    const std::filesystem::path& script = calls[index].script;
    if (!may_replace.contains(script)) {
      may_replace[script] = may_have_replacer(script);
    }
    if (may_replace[script]) {
      asked.push_back(index);
      request.push_back(to_json(calls[index]));
    }
  }
  std::vector<ScriptOutcome> outcomes(calls.size(), ScriptOutcome::NoReplacer);
  if (asked.empty()) {
    return outcomes;
  }
  Host host(model, options);
  const Json result = host.ask({{"replace", request}});
  Edits edits = {.origins = result.at("origins"),
                 .changed_constants = result.at("changed_constants")};
  for (size_t index = 0; index < asked.size(); ++index) {
    if (const Json& outcome = result.at("outcomes").at(index); !outcome.is_null()) {
      outcomes[asked[index]] = outcome == true ? ScriptOutcome::Replaced : ScriptOutcome::Declined;
      edits.plugin_operators.insert(calls[asked[index]].op);
    }
  }
  try {
    edits.edited = host.receive_model();
    adopt_edits(edits, model);
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("replace_with_plugin leaves the model broken: {}", error.what()),
                calls[asked.front()].script);
  }
  return outcomes;
}

}  // namespace graftwork::plugin
