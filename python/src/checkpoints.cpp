#include "graftwork/sparse/catalog.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/sparse/decompress.h"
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

std::optional<std::string> dense_config(const std::filesystem::path& path) {
  const std::optional<ModelConfig> config = open_dense(path).checkpoint.config;
  return config ? std::optional(config->text()) : std::nullopt;
}

nb::bytes run_shard_task(const nb::bytes& task, unsigned threads) {
  LongCall call;
  std::string bytes = to_string(task);
  call.run([&] { bytes = run_task(bytes, sparse_catalog(), call.execution(threads)); });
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
  module.def("dense_config", dense_config, "path"_a);
  module.def("run_task", run_shard_task, "task"_a, "threads"_a);
}

}  // namespace graftwork::python
