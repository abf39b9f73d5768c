#include "cli/command.h"

#include "cli/paths.h"

namespace graftwork::cli {

void Command::execute() {
  require_separate_paths(arguments());
  run();
}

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
        make_freeze_command,       make_operators_command,      make_partition_command,
        make_engine_build_command, make_engine_extract_command}) {
    commands.push_back(make(console));
  }
  return commands;
}

}  // namespace graftwork::cli
