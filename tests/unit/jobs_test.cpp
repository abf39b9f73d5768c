#include "graftwork/sparse/catalog.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/sparse/decompress.h"
#include "graftwork/weights/checkpoint.h"
#include "helpers.h"
#include "internal/formats/safetensors/file.h"
#include "internal/jobs/shards.h"
#include "internal/tensor/file_source.h"

namespace graftwork::test {
namespace {

namespace fs = std::filesystem;

using Step = std::function<CheckpointPlan(const DenseView&)>;

CheckpointPlan pruning(const DenseView& input) {
  return plan_prune(input, {.include = {"*"}}).plan;
}
CheckpointPlan compressing(const DenseView& input) { return plan_compress(input).plan; }
CheckpointPlan dropping_one(const DenseView& input) {
  return plan_decompress(input, {{"two.*"}}).plan;
}

std::vector<std::string> run_here(const std::vector<std::string>& tasks) {
  std::vector<std::string> results;
  for (const std::string& task : tasks) {
    results.push_back(run_task(task, sparse_catalog()));
  }
  return results;
}

TextMap files_in(const fs::path& folder) {
  TextMap files;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const SourcePtr bytes = file_source(std::make_shared<InputFile>(path));
    files[path.filename()] = bytes->read_string(0, bytes->size());
  }
  return files;
}

class Jobs : public testing::Test {
 protected:
  Jobs() {
    std::mt19937 random(4);
    for (const std::string module : {"one", "two"}) {
      const Tensor dense(DType::Float16, {64, 64},
                         memory_source(random_bytes(random, 8192, false)));
      const SourcePtr bytes = safetensors_source({{{module + ".weight", dense}}});
      write_file(in / (module + ".safetensors"), bytes->read_string(0, bytes->size()));
    }
    write_file(in / "config.json", R"({"limit": Infinity})");
    write_file(
        in / "model.safetensors.index.json",
        R"({"weight_map": {"one.weight": "one.safetensors", "two.weight": "two.safetensors"}})");
  }

  CheckpointJob chain(const std::vector<Step>& steps) const {
    CheckpointJob job = open_job(in);
    for (const Step& step : steps) {
      const DenseView input = dense_view_of(job);
      job = apply_plan(input, step(input));
    }
    return job;
  }

  TemporaryFolder folder;
  fs::path in = folder.path() / "in";
  fs::path out = folder.path() / "out";
};

TEST_F(Jobs, AChainGivesTheFilesOfItsStepsOneByOneHereAndInTasks) {
  const std::vector<Step> steps = {pruning, compressing, dropping_one, compressing};
  std::vector<Step> so_far;
  fs::path apart = in;
  for (const Step& step : steps) {
    so_far.push_back(step);
    const DenseView input = open_dense(apart);
    apart = run_plan(input, step(input), folder.path() / std::to_string(so_far.size())).path;
    const CheckpointJob job = chain(so_far);
    const auto check = [&](const fs::path& staged) { verify_written(job, staged); };
    for (const TaskRunner& run_tasks : {TaskRunner(), TaskRunner(run_here)}) {
      run_job(job, out, {.run_tasks = run_tasks, .check = check});
      EXPECT_EQ(files_in(out), files_in(apart)) << so_far.size();
    }
  }
  EXPECT_EQ(open_dense(out).compressed.size(), 1);
}

TEST_F(Jobs, TasksScanTheResultOfEarlierSteps) {
  const DenseView pruned = dense_view_of(chain({pruning}));
  const CompressPlan planned = plan_compress(pruned, {.run_tasks = run_here});
  EXPECT_EQ(planned.report.compressed.size(), 2);
  EXPECT_EQ(planned.plan.config.value().text(), compressing(pruned).config.value().text());
}

TEST_F(Jobs, FreshlyPrunedRowsAreNotReadIfNoCountIsNeeded) {
  fs::remove(in / "config.json");
  bool has_scanned = false;
  CompressOptions options = {.format = "sparse-24-bitmask"};
  options.execution = {.threads = 1, .on_progress = [&](const Progress& progress) {
                         has_scanned = has_scanned || progress.done != 0;
                       }};
  const DenseView pruned = dense_view_of(chain({pruning}));
  run_plan(pruned, plan_compress(pruned, options).plan, out);
  EXPECT_FALSE(has_scanned);

  const DenseView stored = open_dense(run_job(pruned, folder.path() / "pruned").path);
  const fs::path apart = run_plan(stored, plan_compress(stored, options).plan, in).path;
  EXPECT_TRUE(has_scanned);
  EXPECT_EQ(files_in(out), files_in(apart));
}

TEST_F(Jobs, AResultThatDoesNotReadBackIsRefused) {
  EXPECT_ERROR(verify_written(chain({pruning, compressing}), in), "does not read back the same");
}

TEST_F(Jobs, ShardsRunInAnyOrderAndNothingIsCommittedWithoutAll) {
  const CheckpointJob job = chain({pruning, compressing});
  OutputFolder output(out);
  const ShardLayout layout = lay_out_shards(job.checkpoint, std::nullopt);
  const auto write = [&](size_t index) {
    return write_shard(job, layout.shards[index], output.staging() / layout.shards[index].name, {});
  };
  const uint64_t size = write(1);
  EXPECT_ERROR(commit_checkpoint(job, layout, {size, size}, output),
               "'one.safetensors' has not been written");
  EXPECT_FALSE(fs::exists(out));
  write(0);  // A worker whose answer was lost.
  commit_checkpoint(job, layout, {write(0), size}, output);
  EXPECT_EQ(open_dense(out).compressed.size(), 2);
}

TEST_F(Jobs, BadTasksAndResultsAreErrors) {
  const CheckpointJob job = chain({pruning});
  const auto answer = [&](const std::function<std::string(const std::string&)>& run) {
    run_job(job, out, {.run_tasks = [&](const std::vector<std::string>& tasks) {
              return std::vector{run(tasks[0]), run(tasks[1])};
            }});
  };
  EXPECT_ERROR(answer([](const std::string& task) { return run_task(task, {}); }),
               "which its worker lacks");
  EXPECT_ERROR(answer([](const std::string& task) { return task; }), "result of a task is damaged");
  EXPECT_ERROR(run_task(std::string(1'000'000, '\x91'), {}), "a task is damaged");
  EXPECT_FALSE(fs::exists(out));
}

}  // namespace
}  // namespace graftwork::test
