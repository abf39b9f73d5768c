// data_loader_host.py describes the messages.

#include "graftwork/formats/arrays/data_loader.h"

#include <fmt/format.h>

#include "formats/arrays/npy.h"
#include "internal/base/helper_process.h"
#include "internal/tensor/spill.h"

namespace graftwork {
namespace {

constexpr const char* kDataLoaderHost =
#include "formats/arrays/data_loader_host.py.inc"
    ;

constexpr int kMillisecondsBetweenReports = 200;

HelperProcess start_data_loader_host(const std::string& python) {
  try {
    return {python, kDataLoaderHost, {"PYTHONDONTWRITEBYTECODE=1"}};
  } catch (const Error& error) {
    throw Error(error.code(), error.cause() + "; name a Python with the option `python`", python);
  }
}

std::optional<Sample> receive_loaded(const Channel& channel, TensorStore& store) {
  const Message names = receive_reply(channel);
  if (names.is_null()) {
    return std::nullopt;
  }
  Sample sample;
  for (const std::string& name : names.get<std::vector<std::string>>()) {
    try {
      sample.push_back({name, store.keep(read_npy(memory_source(channel.receive_bytes())))});
    } catch (const Error& error) {
      throw error.located({}, describe("array", name));
    }
  }
  return sample;
}

}  // namespace

std::vector<Sample> run_data_loader(const DataLoader& loader, uint64_t limit,
                                    const Execution& execution) {
  const InputFile readable(loader.script);
  HelperProcess process = start_data_loader_host(loader.python);
  const auto blame = [&](const std::string& deed) {
    return Error(ErrorCode::InvalidInput, fmt::format("{} {} while it ran", loader.python, deed));
  };
  std::vector<Sample> samples;
  TensorStore store;
  const auto receive_all = [&](const Channel& channel) {
    channel.send({{"script", loader.script.string()}, {"function", loader.function}});
    while (samples.size() < limit) {
      if (execution.on_progress) {
        execution.on_progress(
            {.activity = "loading", .done = samples.size() + 1, .counts_bytes = false});
      }
      if (!channel.has_news_within(kMillisecondsBetweenReports)) {
        continue;
      }
      std::optional<Sample> sample = receive_loaded(channel, store);
      if (!sample) {
        break;
      }
      samples.push_back(std::move(*sample));
    }
  };
  try {
    process.talk(blame, receive_all);
  } catch (const Error& error) {
    throw error.located(loader.script);
  }
  if (samples.empty()) {
    throw Error(ErrorCode::InvalidInput, "gives no inputs", loader.script,
                describe("function", loader.function));
  }
  return samples;
}

}  // namespace graftwork
