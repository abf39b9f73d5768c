#pragma once

#include <memory>
#include <string>

#include "debug/trace.h"
#include "graftwork/debug/reduce.h"

namespace graftwork::debug {

struct Verdict {
  bool fails = false;
  std::string reason;  ///< What was seen, such as "the check exits with status 1".
  std::string output;  ///< Of a program.
};

/// Tells whether a part has the failure that the whole model has.
class Check {
 public:
  Check() = default;
  virtual ~Check() = default;
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;

  /// Comes first, with one sample after another until one fails.
  virtual Verdict judge_whole(const Part& whole) = 0;
  virtual Verdict judge(const Part& part) = 0;

  /// Called before parts are cut from it.
  virtual void prepare(Trace& /*trace*/) {}

  /// A node to try by itself before any search; null if none stands out.
  virtual const Node* suspect(const Trace& /*trace*/) const { return nullptr; }

  /// Called if no part has passed, which may be the check's own fault. It throws if that is so.
  virtual void examine_itself() {}

  std::vector<std::string> warnings;
};

/// The options must outlive each.
std::unique_ptr<Check> make_check(const CommandCheck& check, const ReduceOptions& options);
std::unique_ptr<Check> make_check(const NanCheck& check, const ReduceOptions& options);
std::unique_ptr<Check> make_check(const ReferenceCheck& check, const ReduceOptions& options);
std::unique_ptr<Check> make_check(const TargetCheckOptions& check, const ReduceOptions& options);

}  // namespace graftwork::debug
