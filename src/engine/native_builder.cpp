#include "engine/native_builder.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "internal/base/text.h"

namespace graftwork::engine {
namespace {

/// "SM86" for "86", "8.6" and "sm_86".
std::string compute_capability(const std::string& given, const TensorRtProcess& process) {
  const std::vector<std::string>& known = process.compute_capabilities();
  if (known.empty()) {
    throw Error(ErrorCode::Unsupported,
                "TensorRT builds only for the GPU that it runs on, so it cannot honour the option "
                "`compute_capability`; the provider tensorrt-rtx can");
  }
  const std::string digits =
      absl::StrReplaceAll(absl::AsciiStrToUpper(given), {{".", ""}, {"_", ""}, {"SM", ""}});
  std::string name = digits == "CURRENT" ? digits : "SM" + digits;
  if (std::ranges::count(known, name) == 0) {
    std::vector<std::string> offered;
    for (const std::string& each : known) {
      if (each.starts_with("SM")) {
        offered.push_back(each.substr(2));
      }
    }
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} {} builds for the compute capabilities {} and current, not '{}'",
                            process.runtime().name, process.runtime().version,
                            fmt::join(offered, ", "), given));
  }
  return name;
}

/// The parser reports a failed C++ assertion, with its explanation in quotes if it has one.
std::string readable(const std::string& text) {
  const size_t quote = text.find("&& \"");
  if (quote != std::string::npos && text.rfind('"') > quote + 3) {
    return single_line(text.substr(quote + 4, text.rfind('"') - quote - 4));
  }
  // Without a driver, a complaint about that follows each other one.
  return text == "false" ? "the operator is not supported"
                         : single_line(text.substr(0, text.find("[checkMacros.cpp")));
}

std::filesystem::path made_private(const std::filesystem::path& folder) {
  std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
  return folder;
}

}  // namespace

std::filesystem::path scratch_folder(const BuildOptions& options) {
  return options.scratch.empty() ? std::filesystem::temp_directory_path() : options.scratch;
}

StagedModel::StagedModel(const Model& model, const BuildOptions& options)
    : folder_(scratch_folder(options) / ".graftwork-model"),
      copy_(model, made_private(folder_.staging()), options.execution) {}

std::set<std::string> ParsedModel::shape_tensors() const {
  std::set<std::string> names;
  for (const EnginePort& input : ports.inputs) {
    if (input.is_shape_tensor) {
      names.insert(input.name);
    }
  }
  return names;
}

NativeBuilder::NativeBuilder(const BuildOptions& options) : options_(&options) {
  start();
  for (const std::string& given : options.compute_capabilities) {
    targets_.push_back(compute_capability(given, *process_));
  }
}

void NativeBuilder::start() {
  process_ = std::make_unique<TensorRtProcess>(options_->runtime.tensorrt, options_->execution);
  if (process_->provider() == "tensorrt") {
    process_->require_gpu("TensorRT, unlike the provider tensorrt-rtx,");
  }
  process_->ask({{"step", "make_builder"}}, "starting its builder");
}

ParsedModel NativeBuilder::parse(const Model& model) {
  if (process_->has_ended()) {
    start();
  }
  staged_.emplace(model, *options_);
  const Message reply =
      process_->ask({{"step", "parse"}, {"path", staged_->path()}}, "parsing the model");
  ParsedModel parsed;
  for (const Message& fault : reply.value("faults", Message::array())) {
    parsed.faults.push_back({fault.at("node"), fault.at("op"), readable(fault.at("text"))});
  }
  if (parsed.faults.empty()) {
    reply.get_to(parsed.ports);
  }
  return parsed;
}

void NativeBuilder::load_timing_caches() {
  std::vector<std::string> paths;
  for (const std::filesystem::path& path :
       {options_->load_timing_cache, options_->save_timing_cache}) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored) && InputFile(path).size() != 0) {
      paths.push_back(std::filesystem::absolute(path).string());
    }
  }
  const Message foreign =
      process_->ask({{"step", "load_timing_caches"}, {"paths", paths}}, "loading the timing cache");
  if (!foreign.is_null()) {
    throw Error(ErrorCode::InvalidInput, "is no timing cache of " + process_->runtime().name,
                foreign.get<std::string>());
  }
}

void NativeBuilder::build(const std::vector<Profile>& profiles) {
  const BuildOptions& options = *options_;
  Message ranges = Message::array();
  for (const Profile& profile : profiles) {
    Message& entries = ranges.emplace_back(Message::array());
    for (const auto& [input, is_shape_tensor, range] : profile) {
      entries.push_back({input, is_shape_tensor, std::array{range.min, range.opt, range.max}});
    }
  }
  // A stripped engine would otherwise take only the very weights that it was built with.
  const bool refits = options.refittable || options.strip_weights;
  const Message flags = {{"TF32", options.tf32},
                         {"SPARSE_WEIGHTS", options.sparse_weights},
                         {"REFIT", refits},
                         {"STRIP_PLAN", options.strip_weights}};
  process_->ask(
      {{"step", "configure"},
       {"flags", flags},
       {"workspace", options.workspace_bytes ? Message(*options.workspace_bytes) : Message()},
       {"targets", targets_},
       {"profiles", ranges}},
      "configuring its builder");
  if (!options.load_timing_cache.empty() || !options.save_timing_cache.empty()) {
    load_timing_caches();
  }
  try {
    process_->ask({{"step", "build"}}, "building the engine");
  } catch (const Error& error) {
    if (refits && error.cause().find("CUDA") != std::string::npos) {
      process_->require_gpu("building a refittable engine");
    }
    throw;
  }
  if (staged_) {
    staged_->verify_unchanged();
  }
}

}  // namespace graftwork::engine
