#include "commands/data_loader_settings.h"

#include "graftwork/formats/arrays/data_loader.h"

namespace graftwork::commands {

Options DataLoaderSettings::options() {
  return {
      option::path("--data-loader-script",
                   "Run this Python file, whose function yields a dict of inputs for each run",
                   &script_, PathRole::Read)
          .shown_as("SCRIPT[:FUNCTION]"),
      option::text("--data-loader-func-name", "That function (default: load_data)", &function_)};
}

std::vector<Sample> DataLoaderSettings::load(const Context& context, uint64_t limit) const {
  if (script_.empty()) {
    throw misuse("the option `data_loader_func_name` needs the option `data_loader_script`");
  }
  DataLoader loader = {.script = script_, .python = context.python};
  const size_t colon = script_.rfind(':');
  if (!function_.empty()) {
    loader.function = function_;
  } else if (std::error_code ignored; colon != std::string::npos &&
                                      script_.find('/', colon) == std::string::npos &&
                                      !std::filesystem::exists(script_, ignored)) {
    loader.script = script_.substr(0, colon);
    loader.function = script_.substr(colon + 1);
  }
  return run_data_loader(loader, limit, context.execution());
}

}  // namespace graftwork::commands
