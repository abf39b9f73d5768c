#pragma once

#include <functional>
#include <optional>
#include <string>

#include "commands/options/types.h"
#include "graftwork/formats/onnx/save.h"

namespace graftwork::commands {

/// What a written model must pass before it is put in place. It may write other outputs last, so
/// that a failure of either keeps the other from being replaced.
using Check = std::function<void(const Model&)>;

/// Where a result goes, and how an ONNX model is laid out there.
class ModelOutput {
 public:
  std::string path;  ///< Empty if the caller gets the result in memory.

  /// `usual` is the name beside the input that it has by default, if any.
  Options options(std::string_view usual = {});

  /// Throws if its name or its options are wrong for an ONNX model, or for an engine if
  /// one `may_be_an_engine`.
  void check_for_onnx(bool may_be_an_engine = false) const;

  /// Throws if an option about external data was given.
  void require_no_layout() const;

  /// Gives the model back, checked, if there is no path.
  std::optional<Model> save(Model model, Check check, const Context& context, Report& report) const;

 private:
  bool asks_for_data_file() const { return data_path_ || threshold_; }

  std::optional<std::string> data_path_;
  std::optional<uint64_t> threshold_;
  bool is_inline_ = false;
};

}  // namespace graftwork::commands
