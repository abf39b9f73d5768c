#pragma once

#include "commands/options/types.h"
#include "graftwork/engine/build.h"

namespace graftwork::commands {

/// The options for finding TensorRT, and for building with it.
class TensorRtSettings {
 public:
  std::string provider;

  Option provider_option();
  Options runtime_options();             ///< The provider, the Python and the plugins.
  Options options_for_tensorrt_alone();  ///< The Python may be for a data loader.
  Options profile_options();
  Option fp16_option();
  Option compute_capability_option();
  Options builder_options();  ///< Those of the profile and the last two among them.

  /// `runtime` with its `tensorrt` filled in.
  RuntimeOptions with_tensorrt(RuntimeOptions runtime, const Context& context) const;

  /// Its temporary files go beside the `output`, if there is one.
  BuildOptions building(const RuntimeOptions& runtime, const Context& context,
                        const std::string& output = {}) const;

  bool names_a_runtime() const { return !python_.empty() || !plugins_.empty(); }

 private:
  ProfileSpec profile(size_t index) const;

  BuildOptions options_;
  std::string python_;
  Names plugins_;
  std::optional<uint64_t> max_batch_size_;
  std::vector<Shapes> min_shapes_;  ///< These three for each profile.
  std::vector<Shapes> opt_shapes_;
  std::vector<Shapes> max_shapes_;
  Names pool_limits_;
  std::string load_timing_cache_;
  std::string save_timing_cache_;
  bool is_strongly_typed_ = true;
};

}  // namespace graftwork::commands
