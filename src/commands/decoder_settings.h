#pragma once

#include "commands/options/float_type.h"
#include "graftwork/language/convert.h"

namespace graftwork::commands {

/// Makes ONNX of a Hugging Face decoder.
class DecoderSettings {
 public:
  Options options();

  /// The target, if no option names one.
  void prefer(Target target) { usual_target_ = target; }

  /// `output` is empty if the model stays in memory.
  Model convert(const std::string& folder, const std::string& output, const Context& context,
                Report& report);

  /// After `convert`.
  bool has_side_files() const { return !side_files_.empty(); }
  void save_side_files(Report& report) const;

 private:
  DecoderOptions options_;
  Target usual_target_ = Target::OnnxRuntime;
  std::string target_;
  FloatType dtype_;
  std::optional<uint64_t> group_size_;
  std::optional<uint64_t> max_sequences_;
  std::optional<uint64_t> max_length_;
  std::filesystem::path output_folder_;
  SideFiles side_files_;
};

}  // namespace graftwork::commands
