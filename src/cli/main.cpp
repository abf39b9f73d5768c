#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "cli/console.h"
#include "cli/parser.h"

namespace graftwork::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

CommandList make_commands(Console& console) {
  CommandList commands;
  for (const auto make :
       {make_inspect_command,      make_check_command,          make_convert_command,
        make_sparsity_command,     make_prune_command,          make_strip_command,
        make_reconstruct_command,  make_compress_command,       make_decompress_command,
        make_fold_command,         make_sanitize_command,       make_cast_command,
        make_extract_command,      make_insert_command,         make_run_command,
        make_compare_command,      make_diff_command,           make_plugin_list_command,
        make_plugin_match_command, make_plugin_replace_command, make_draw_command,
        make_freeze_command,       make_operators_command}) {
    commands.push_back(make(console));
  }
  return commands;
}

int run(std::vector<std::string> words) {
  Console console;
  try {
    const CommandList commands = make_commands(console);
    if (Command* const command = parse_command_line(std::move(words), commands, console)) {
      command->run();
    }
    return console.has_failed() ? kFailed : 0;
  } catch (const Error& error) {
    console.report_error(error);
    return error.code() == ErrorCode::InvalidArgument ? kWrongUsage : kFailed;
  } catch (const std::bad_alloc&) {
    console.report_error(Error(ErrorCode::LimitExceeded, "out of memory"));
  } catch (const std::exception& error) {
    console.report_error(Error(ErrorCode::Io, error.what()));
  }
  return kFailed;
}

}  // namespace
}  // namespace graftwork::cli

int main(int argc, char** argv) {
  // Past the file size limit, a write should fail with a message and not kill the process.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const int status = graftwork::cli::run({argv + 1, argv + argc});

  // Taking libonnx's table of operators apart would add a sixth to a short run.
  static_cast<void>(std::fflush(nullptr));
  std::quick_exit(status);
}
