#pragma once

#include "commands/text_settings.h"
#include "graftwork/runtime/options.h"

// What `run` and `compare` do with text.
namespace graftwork::commands {

Report generate_text(const ModelSource& source, const std::string& prompt,
                     std::optional<uint64_t> max_new_tokens, const RuntimeOptions& runtime,
                     const Context& context);

Report compare_text(const ModelSource& expected, const ModelSource& actual, const std::string& file,
                    const TextSettings& cutting, const RuntimeOptions& runtime,
                    const Context& context);

/// Throws if an option is given that is not among the `allowed`, by their keywords.
void allow_only(const Options& given, std::initializer_list<std::string_view> allowed,
                std::string_view cause);

}  // namespace graftwork::commands
