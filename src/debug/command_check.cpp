#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <list>

#include "debug/check.h"
#include "debug/program.h"
#include "graftwork/formats/onnx/save.h"
#include "graftwork/formats/onnx/text.h"
#include "internal/base/output_file.h"
#include "internal/base/text.h"
#include "internal/graph/guards.h"

namespace graftwork::debug {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestInlinePart = uint64_t{1} << 30;
constexpr size_t kLongestQuote = 200;

constexpr const char* kHarmlessModel = R"(
  <ir_version: 8, opset_import: ["" : 17]> harmless (float[1] x) => (float[1] y) { y = Identity(x) })";

/// " after printing: " and its last line, or nothing.
std::string last_words(const std::string& output) {
  const size_t end = output.find_last_not_of(" \r\n");
  if (end == std::string::npos) {
    return {};
  }
  const size_t start = output.rfind('\n', end) + 1;
  return " after printing: " + single_line(output.substr(start, kLongestQuote));
}

/// One file can be moved and passed on by itself.
DataLayout layout_for(const Model& part) {
  uint64_t bytes = 0;
  for (const ConstantSite& site : all_constants(part)) {
    bytes += site.constant->tensor.byte_size();
  }
  return bytes > kLargestInlinePart ? DataLayout::External : DataLayout::Inline;
}

class ProgramCheck final : public Check {
 public:
  ProgramCheck(const CommandCheck& check, const Execution& execution)
      : check_(&check), execution_(&execution) {
    for (const std::string& pattern : check.fail_patterns) {
      if (const RE2& made = patterns_.emplace_back(pattern, RE2::Quiet); !made.ok()) {
        throw Error(ErrorCode::InvalidArgument, "the option `fail_regex` has " + made.error());
      }
    }
    for (const fs::path& path : own_files()) {
      if (std::error_code ignored; fs::exists(fs::symlink_status(path, ignored))) {
        throw Error(ErrorCode::InvalidInput,
                    "exists, and the trials would replace it, so move it away; or name another "
                    "file with the option `iter_artifact`",
                    path);
      }
    }
  }

  ~ProgramCheck() override {
    if (!check_->keeps_part) {
      remove_own_files();
    }
  }

  Verdict judge_whole(const Part& whole) override {
    for (const fs::path& path : check_->artifacts) {
      require_not_an_input(path, whole.model.origin);
    }
    if (!check_->trial_info_path.empty()) {
      require_not_an_input(check_->trial_info_path, whole.model.origin);
    }
    first_ = run_on(whole);
    // A shell's statuses for a program that it cannot start.
    if ((first_.code == 126 || first_.code == 127) && check_->fail_codes.empty()) {
      throw Error(ErrorCode::NotFound, describe_end(first_) + last_words(first_.output),
                  check_->command.front());
    }
    Verdict verdict = conclude(first_);
    if (verdict.fails && first_.kind == ProgramEnd::Kind::Timeout) {
      warnings.emplace_back(
          "the failure is that the check does not end in time; if it is only slow, raise the "
          "option `check_timeout`");
    }
    return verdict;
  }

  Verdict judge(const Part& part) override {
    const ProgramEnd end = run_on(part);
    Verdict verdict = conclude(end);
    if (!verdict.fails && end.kind != ProgramEnd::Kind::Exit && !std::exchange(has_warned_, true)) {
      warnings.push_back("a part was taken for good, since it fails in another way: " +
                         verdict.reason);
    }
    return verdict;
  }

  void examine_itself() override {
    const std::array one = {1.0};
    const ProgramEnd end = run_on({parse_onnx_model(kHarmlessModel),
                                   {{"x", Tensor::from_numbers(DType::Float32, {1}, one)}}});
    if (!fails(end)) {
      return;
    }
    const std::string fault =
        fmt::format("no part passes, and nor does a model of one Identity node: {}{}",
                    describe_end(end), last_words(end.output));
    if (end.code == first_.code && end.output == first_.output) {
      throw Error(ErrorCode::CheckFailed, fmt::format("the check does not seem to read {}, as {}",
                                                      check_->part_path.string(), fault));
    }
    warnings.push_back("the result may have another failure than the model, as " + fault);
  }

 private:
  std::array<fs::path, 3> own_files() const {
    const fs::path& part = check_->part_path;
    return {part, part.string() + ".data", inputs_beside(part)};
  }

  void remove_own_files() const {
    for (const fs::path& path : own_files()) {
      std::error_code ignored;
      fs::remove(path, ignored);
    }
  }

  ProgramEnd run_on(const Part& part) {
    ++trial_;
    remove_own_files();
    save_onnx(part.model, check_->part_path,
              {.layout = layout_for(part.model), .execution = {execution_->threads}});
    save_inputs({part.inputs}, inputs_beside(check_->part_path));
    if (!check_->trial_info_path.empty()) {
      write_file(check_->trial_info_path, fmt::format("{{\"iteration\": {}}}\n", trial_));
    }
    ProgramEnd end = run_program(check_->command, check_->timeout_seconds, [&] {
      if (execution_->on_progress) {
        execution_->on_progress({.activity = "reducing", .done = trial_, .counts_bytes = false});
      }
    });
    if (check_->shows_output) {
      static_cast<void>(std::fwrite(end.output.data(), 1, end.output.size(), stderr));
    }
    return end;
  }

  bool fails(const ProgramEnd& end) const {
    const auto has_code = [&](const std::vector<int>& codes) {
      return end.kind != ProgramEnd::Kind::Timeout && std::ranges::count(codes, end.code) != 0;
    };
    const bool matches = std::ranges::any_of(
        patterns_, [&](const RE2& pattern) { return RE2::PartialMatch(end.output, pattern); });
    if (has_code(check_->ignored_codes)) {
      return false;
    }
    if (!check_->fail_codes.empty()) {
      return has_code(check_->fail_codes) && (matches || patterns_.empty());
    }
    if (!patterns_.empty()) {
      return matches;
    }
    return end.kind == first_.kind && (end.code != 0 || end.kind == ProgramEnd::Kind::Timeout);
  }

  std::string describe_end(const ProgramEnd& end) const {
    if (end.kind == ProgramEnd::Kind::Timeout) {
      return fmt::format("the check does not end in {} seconds", check_->timeout_seconds);
    }
    return end.kind == ProgramEnd::Kind::Signal
               ? fmt::format("the check is killed by signal {}", -end.code)
               : fmt::format("the check exits with status {}", end.code);
  }

  Verdict conclude(const ProgramEnd& end) const {
    Verdict verdict = {fails(end), describe_end(end), end.output};
    if (!patterns_.empty()) {
      verdict.reason +=
          verdict.fails ? ", and prints a match" : ", and that is not the failure sought";
    }
    for (const fs::path& path : check_->artifacts) {
      sort_artifact(path, check_->artifacts_folder / (verdict.fails ? "bad" : "good"));
    }
    return verdict;
  }

  /// A trial need not make the file. Those of earlier runs stay.
  void sort_artifact(const fs::path& path, const fs::path& folder) const try {
    if (!fs::exists(path)) {
      return;
    }
    const std::string stem = fmt::format("{}_{}", path.stem().string(), trial_);
    fs::path target = folder / (stem + path.extension().string());
    for (int run = 2; fs::exists(target); ++run) {
      target = folder / fmt::format("{}_{}{}", stem, run, path.extension().string());
    }
    fs::create_directories(folder);
    fs::rename(path, target);
  } catch (const fs::filesystem_error& error) {
    throw Error::from_errno(error.code().value(), "move it to " + folder.string(), path);
  }

  const CommandCheck* check_;
  const Execution* execution_;
  std::list<RE2> patterns_;
  ProgramEnd first_;
  uint64_t trial_ = 0;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<Check> make_check(const CommandCheck& check, const ReduceOptions& options) {
  return std::make_unique<ProgramCheck>(check, options.execution);
}

}  // namespace graftwork::debug
