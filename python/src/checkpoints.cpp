#include "graftwork/quant/dequantize.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/sparse/decompress.h"
#include "graftwork/weights/adapter.h"
#include "graftwork/weights/checkpoint.h"
#include "graftwork/weights/quantize.h"
#include "long_call.h"

namespace graftwork::python {
namespace {

using Names = std::vector<std::string>;
using Tensors = std::map<std::string, Tensor>;

/// Lazy tensors, and warnings.
using Result = std::pair<Tensors, Names>;

Result compress(const Tensors& dense, const std::string& format, const Names& targets,
                const Names& ignore, unsigned threads, nb::handle watcher) {
  LongCall call(watcher);
  CompressedTensors result;
  call.run([&] {
    result = compress_tensors({dense.begin(), dense.end()},
                              {format, targets, ignore, call.execution(threads)});
  });
  return {{result.tensors.begin(), result.tensors.end()}, result.report.warnings};
}

Result dense_tensors(const DenseView& view, const Names& skip) {
  DecompressPlan planned = plan_decompress(view, {skip});
  if (view.compressed.empty()) {
    planned.report.warnings.pop_back();  // Loading a dense checkpoint is no mistake.
  }
  const TensorMap tensors = apply_plan(view, planned.plan).checkpoint.tensors;
  return {{tensors.begin(), tensors.end()}, planned.report.warnings};
}

using Config = std::optional<std::string>;

/// Lazy tensors, warnings and the new config.
using Changed = std::tuple<Tensors, Names, Config>;

/// `plan` gives a plan and a report for a view.
template <typename Plan>
Changed change(const Tensors& tensors, const Config& config, const Plan& plan) {
  const DenseView view =
      dense_view_of({{.tensors = tensors,
                      .config = config ? std::optional(ModelConfig(*config)) : std::nullopt}});
  const auto planned = plan(view);
  const Checkpoint result = apply_plan(view, planned.plan).checkpoint;
  return {result.tensors, planned.report.warnings,
          result.config ? Config(result.config->text()) : std::nullopt};
}

Changed quantize(const Tensors& dense, const Config& config, const std::string& scheme,
                 std::optional<int64_t> group_size, const Names& targets, const Names& ignore,
                 unsigned threads, nb::handle watcher) {
  LongCall call(watcher);
  Changed result;
  call.run([&] {
    result = change(dense, config, [&](const DenseView& view) {
      return plan_quantize(view, {scheme, group_size, targets, ignore, call.execution(threads)});
    });
  });
  return result;
}

Changed dequantize(const Tensors& stored, const Config& config,
                   const std::optional<std::string>& dtype) {
  return change(stored, config, [&](const DenseView& view) {
    return plan_dequantize(view, {dtype ? std::optional(parse_dtype(*dtype)) : std::nullopt});
  });
}

Changed cast(const Tensors& tensors, const Config& config, const std::string& dtype,
             const Names& keep) {
  return change(tensors, config,
                [&](const DenseView& view) { return plan_cast(view, {parse_dtype(dtype), keep}); });
}

std::optional<std::string> dense_config(const std::filesystem::path& path) {
  const std::optional<ModelConfig> config = open_dense(path).checkpoint.config;
  return config ? std::optional(config->text()) : std::nullopt;
}

nb::bytes run_shard_task(const nb::bytes& task, unsigned threads) {
  LongCall call;
  std::string bytes = to_string(task);
  call.run([&] { bytes = run_task(bytes, checkpoint_catalog(), call.execution(threads)); });
  return to_python_bytes(bytes);
}

}  // namespace

void bind_checkpoints(nb::module_& module) {
  module.def("compress", compress, "dense"_a, "format"_a, "targets"_a, "ignore"_a, "threads"_a,
             "watcher"_a.none());
  module.def(
      "decompress",
      [](const Tensors& stored, const Names& skip) {
        return dense_tensors(dense_view_of({{.tensors = {stored.begin(), stored.end()}}}), skip);
      },
      "stored"_a, "skip"_a);
  module.def(
      "open_checkpoint",
      [](const std::filesystem::path& path, const Names& skip) {
        return dense_tensors(open_dense(path), skip);
      },
      "path"_a, "skip"_a);
  module.def("quantize", quantize, "dense"_a, "config"_a.none(), "scheme"_a, "group_size"_a.none(),
             "targets"_a, "ignore"_a, "threads"_a, "watcher"_a.none());
  module.def("dequantize", dequantize, "stored"_a, "config"_a.none(), "dtype"_a.none());
  module.def("cast", cast, "tensors"_a, "config"_a.none(), "dtype"_a, "keep"_a);
  module.def(
      "merge_adapter",
      [](const Tensors& base, const Tensors& adapter, const std::string& config) {
        return merge_adapter_tensors(base, adapter, ModelConfig(config));
      },
      "base"_a, "adapter"_a, "config"_a);
  module.def("dense_config", dense_config, "path"_a);
  module.def("run_task", run_shard_task, "task"_a, "threads"_a);
}

}  // namespace graftwork::python
