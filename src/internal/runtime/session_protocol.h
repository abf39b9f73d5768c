#pragma once

#include <utility>

#include "internal/base/channel.h"
#include "internal/runtime/session.h"

// What the library and the ONNX Runtime worker say to each other:
//
//   library: the options; the worker replies with a `RuntimeInfo`
//   library: the model; the worker replies
//   library: a sample; the worker replies with the seconds taken, then a sample; and so on
namespace graftwork {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RuntimeInfo, name, version, providers)

}  // namespace graftwork

namespace graftwork::ort {

void send_options(const Channel& channel, const RuntimeOptions& options, bool optimize);
std::pair<RuntimeOptions, bool> receive_options(const Channel& channel);

void send_model(const Channel& channel, const SessionModel& model);
SessionModel receive_model(const Channel& channel);

void send_sample(const Channel& channel, const Sample& sample);
Sample receive_sample(const Channel& channel);

}  // namespace graftwork::ort
