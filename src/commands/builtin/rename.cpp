#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/options/name_pairs.h"
#include "commands/registry.h"
#include "graftwork/surgery/rename.h"

namespace graftwork::commands {
namespace {

class RenameStep final : public Step {
 public:
  Options options() override {
    return {option::name_pairs("--names", "New names for inputs, outputs and dimensions", "OLD=NEW",
                               &names_)
                .required(),
            option::choice("--only", "What to rename, if a name is both", &only_,
                           {"tensors", "dimensions"})};
  }

  Report apply(Model& model, const StepContext& context) override {
    result_ = rename_in_model(model, options_for(model));
    Report report = {.warnings = result_.warnings};
    const size_t limit = context.row_limit();
    report_new_names(result_.tensors, "tensors", "Renamed tensors:", limit, report);
    report_new_names(result_.dimensions, "dimensions", "Renamed dimensions:", limit, report);
    report_new_names(result_.displaced, "displaced", "Inner tensors that made way:", limit, report);
    report_interface(model, limit, report);
    return report;
  }

  VerifyReport verify(const Model& original, const Model& result,
                      const VerifyOptions& options) const override {
    return verify_renaming(original, result, result_, options);
  }

 private:
  RenameOptions options_for(Model& model) const {
    RenameOptions options;
    if (!only_.empty()) {
      options.kinds =
          only_ == "tensors" ? RenameOptions::Kinds::Tensors : RenameOptions::Kinds::Dimensions;
    }
    const std::set<std::string> known = renamable_names(model);
    for (const auto& [old_name, name] :
         names_.resolve([&](const NamePair& pair) { return known.contains(pair.first); })) {
      if (!options.names.emplace(old_name, name).second) {
        throw misuse(fmt::format("the option `names` is given '{}' twice", old_name));
      }
    }
    return options;
  }

  NamePairs names_;
  std::string only_;
  RenameReport result_;
};

}  // namespace

void register_rename(Registry& registry) {
  registry.add_step<RenameStep>(
      {.name = "rename",
       .summary = "Rename inputs, outputs and dimensions",
       .example = "graftwork rename model.onnx -o named.onnx --names logits=scores n=batch"},
      {.keeps_results = true});
}

}  // namespace graftwork::commands
