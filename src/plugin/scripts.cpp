#include "plugin/scripts.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/copy.h"
#include "internal/base/helper_process.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/message.h"
#include "internal/tensor/tensor_message.h"
#include "plugin/adopt_edits.h"

namespace graftwork::plugin {
namespace {

constexpr const char* kHostScript =
#include "plugin/pattern_host.py.inc"
    ;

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

HelperProcess start_python(const std::string& python) {
  try {
    // A fixed hash seed fixes the order of sets, which patterns pass names through.
    return {python,
            kHostScript,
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

  /// Hands the result, and the channel for whatever follows it, to `take`.
  void ask(const Message& request,
           const std::function<void(const Message&, const Channel&)>& take) {
    const auto blame = [this](const std::string& deed) {
      return Error(ErrorCode::Io, deed + " while it ran the patterns", python_);
    };
    process_.talk(blame, [&](const Channel& channel) {
      channel.send(request);
      channel.send_bytes(skeleton_.bytes);
      take(await_result(channel), channel);
    });
  }

  Model load_edited(std::string bytes) const {
    return from_message({.bytes = std::move(bytes), .data_files = skeleton_.data_files});
  }

 private:
  Message await_result(const Channel& channel) const {
    Message reply = receive_reply(channel, python_);
    for (; reply.contains("read"); reply = receive_reply(channel, python_)) {
      send_source(channel, *data_file(reply.at("read")));
    }
    return std::move(reply.at("result"));
  }

  SourcePtr data_file(const std::string& location) const {
    const auto file =
        std::ranges::find(skeleton_.data_files, location, &OnnxMessage::DataFile::location);
    return file != skeleton_.data_files.end() ? file->bytes : memory_source("");
  }

  std::string python_;
  OnnxMessage skeleton_;
  HelperProcess process_;
};

ConfigAttribute::Scalar to_scalar(const Message& value) {
  if (value.is_number_float()) {
    return value.get<double>();
  }
  if (value.is_string()) {
    return value.get<std::string>();
  }
  return value.is_boolean() ? ConfigAttribute::Scalar(value.get<bool>()) : value.get<int64_t>();
}

PluginInstance to_instance(const Message& found) {
  PluginInstance instance = {found.at("inputs"), found.at("outputs")};
  if (found.at("attributes").is_null()) {
    return instance;
  }
  std::vector<ConfigAttribute>& attributes = instance.attributes.emplace();
  for (const Message& pair : found.at("attributes")) {
    const Message& value = pair.at(1);
    attributes.push_back({.name = pair.at(0), .is_list = value.is_array()});
    for (const Message& item : value.is_array() ? value : Message::array({value})) {
      attributes.back().values.push_back(to_scalar(item));
    }
  }
  return instance;
}

Message describe_call(const ScriptCall& call) {
  const PluginInstance& instance = *call.instance;
  Message attributes = instance.attributes ? Message::array() : Message();
  for (const auto& [name, values, is_list] :
       instance.attributes.value_or(std::vector<ConfigAttribute>())) {
    Message list = Message::array();
    for (const ConfigAttribute::Scalar& value : values) {
      std::visit([&](const auto& plain) { list.push_back(plain); }, value);
    }
    attributes.push_back(Message::array({name, is_list ? list : list.at(0)}));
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
  Message scripts = Message::array();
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
  Host(model, options).ask({{"match", scripts}}, [&](const Message& results, const Channel&) {
    for (size_t index = 0; index < scripted.size(); ++index) {
      const Message& result = results.at(index);
      PluginEntry& entry = entries[scripted[index]->name];
      entry = {result.at("name"), result.at("op")};
      std::ranges::transform(result.at("instances"), std::back_inserter(entry.instances),
                             to_instance);
    }
  });
  return entries;
}

std::vector<ScriptOutcome> replace_by_scripts(Model& model, const std::vector<ScriptCall>& calls,
                                              const PluginOptions& options) {
  std::map<std::filesystem::path, bool> may_replace = {{"", false}};
  std::vector<size_t> asked;
  Message request = Message::array();
  for (size_t index = 0; index < calls.size(); ++index) {
    const std::filesystem::path& script = calls[index].script;
    if (!may_replace.contains(script)) {
      may_replace[script] = may_have_replacer(script);
    }
    if (may_replace[script]) {
      asked.push_back(index);
      request.push_back(describe_call(calls[index]));
    }
  }
  std::vector<ScriptOutcome> outcomes(calls.size(), ScriptOutcome::NoReplacer);
  if (asked.empty()) {
    return outcomes;
  }
  Host host(model, options);
  Edits edits;
  std::string edited;
  host.ask({{"replace", request}}, [&](const Message& result, const Channel& channel) {
    result.at("origins").get_to(edits.origins);
    result.at("changed_constants").get_to(edits.changed_constants);
    edited = channel.receive_bytes();
    for (size_t index = 0; index < asked.size(); ++index) {
      if (const Message& outcome = result.at("outcomes").at(index); !outcome.is_null()) {
        outcomes[asked[index]] =
            outcome == true ? ScriptOutcome::Replaced : ScriptOutcome::Declined;
        edits.plugin_operators.insert(calls[asked[index]].op);
      }
    }
  });
  try {
    edits.edited = host.load_edited(std::move(edited));
    adopt_edits(edits, model);
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("replace_with_plugin leaves the model broken: {}", error.what()),
                calls[asked.front()].script);
  }
  return outcomes;
}

}  // namespace graftwork::plugin
