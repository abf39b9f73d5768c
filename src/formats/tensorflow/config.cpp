#include "internal/formats/tensorflow/config.h"

#include <bit>

#include "formats/wire.h"

namespace graftwork::tf {
namespace {

enum ConfigField : uint8_t {
  kThreadsInANode = 2,
  kThreadsAcrossNodes = 5,
  kGpu = 6,
  kAllowSoftPlacement = 7,
  kGraph = 10,
};

enum GpuField : uint8_t { kMemoryFraction = 1, kAllowGrowth = 4 };
enum GraphOptionsField : uint8_t { kOptimizer = 3 };
enum OptimizerField : uint8_t { kJitLevel = 5, kJitOnCpu = 7 };

}  // namespace

std::string session_config(const SessionSettings& settings) {
  using wire::delimited_field;
  using wire::varint_field;
  const std::string gpu =
      wire::number_field(kMemoryFraction, wire::Type::Fixed64,
                         std::bit_cast<uint64_t>(settings.gpu_memory_fraction)) +
      varint_field(kAllowGrowth, settings.allow_growth ? 1 : 0);
  std::string config = varint_field(kThreadsInANode, settings.threads) +
                       varint_field(kThreadsAcrossNodes, settings.threads) +
                       delimited_field(kGpu, gpu) + varint_field(kAllowSoftPlacement, 1);
  if (settings.xla) {
    config += delimited_field(kGraph, delimited_field(kOptimizer, varint_field(kJitLevel, 1) +
                                                                      varint_field(kJitOnCpu, 1)));
  }
  return config;
}

}  // namespace graftwork::tf
