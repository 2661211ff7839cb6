#include "tuner/study/study.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <set>

#include "common/spelling.h"
#include "fused/core/allocator.h"
#include "fused/core/host.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/study/default_sweep.h"
#include "tuner/study/executors.h"
#include "tuner/study/startup.h"
#include "tuner/study/stored_sweep.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {
namespace {

auto lift_memory_limit_on_exit(const RunOptions& options) {
  return c10::make_scope_exit([&options] {
    if (!options.owns_process) fused::lift_host_memory_limit();
  });
}

ArrayLayout lay_out(const Sweep& sweep, const Dataset& dataset, const RunOptions& options) {
  constexpr int64_t kMostTrials = 256;
  const Machine machine = claim_tested_machine(options, dataset, sweep);
  Problem problem(sweep, dataset, options, machine);
  const std::vector<search::Trial> trials =
      search::typical_trials(sweep.search, std::min(kMostTrials, sweep.search.round_size));
  std::vector<Candidate> candidates;
  for (const search::Trial& trial : trials) {
    for (int64_t run = 0; run < sweep.runs_per_trial(); ++run) {
      candidates.push_back({{trial.number, run, trial.max_epochs}, &trial.params});
    }
  }
  ArrayLayout layout{.trials = std::ssize(trials),
                     .arrays = plan_arrays(problem, candidates, fused::WidthController(machine.for_one_array)),
                     .limit = machine.memory,
                     .columns = dataset.columns()};
  std::multiset<int64_t, std::greater<>> sizes;
  for (const PlannedArray& array : layout.arrays) sizes.insert(array.plan.bytes);
  const bool are_narrow = std::ranges::all_of(layout.arrays, [&](const PlannedArray& array) {
    return problem.shares_gpu(array.plan.backend, array.plan.bytes);
  });
  const int64_t most = are_narrow ? problem.most_at_once() : problem.threads();
  for (const int64_t bytes : sizes) {
    if (layout.at_once == most || (layout.at_once > 0 && layout.bytes + bytes > machine.for_all_arrays)) break;
    ++layout.at_once;
    layout.bytes += bytes;
  }
  return layout;
}

}  // namespace

Study::Study(StudyOptions options) : options_(std::move(options)) {
  fused::use_one_core();
  check_devices(options_.run);
}

Study Study::from_file(const std::filesystem::path& file, StudyOptions options) {
  Study study(std::move(options));
  const StudyOptions& given = study.options_;
  if (given.model) {
    study.adopt(parse_sweep_for(*given.model, read_sweep_text(file), file, all_overrides(given)));
  } else if (is_table(file, given)) {
    study.adopt(default_sweep(file, given));
  } else {
    study.adopt(read_sweep(file, all_overrides(given), given.load_model));
  }
  return study;
}

Study Study::from_text(std::string_view text, StudyOptions options) {
  Study study(std::move(options));
  study.adopt(parse_sweep_for(study.options_.model.value(), text, {}, all_overrides(study.options_)));
  return study;
}

Study Study::from_database(const std::optional<std::string>& name, StudyOptions options) {
  Study study(std::move(options));
  const StudyOptions& given = study.options_;
  study.database_ = std::make_unique<storage::Database>(given.database, storage::Database::Access::kWrite);
  const storage::Sweep& record = study.record_.emplace(study.database_->sweep(name));
  Sweep& sweep = study.sweep_ = sweep_from_json(record.settings, given.database.string(), given.overrides);
  if (sweep.name != record.name) {
    fail(spelling.override("name"), "a stored sweep cannot be renamed.",
         "To start a new one, use " + spelling.command("run") + ".");
  }
  check_runnable(sweep);
  if (sweep.own_model) sweep.own_model = find_model(sweep, *study.database_, given);
  return study;
}

void Study::adopt(Sweep sweep) {
  if (sweep.data && sweep.data->path.empty() && !options_.data) {
    throw InputError(sweep.data->at() + "data has no path.\nAdd `data: {path: FILE.csv}`.");
  }
  say_remarks(sweep.notices, sweep.warnings);
  sweep_ = std::move(sweep);
}

Dataset Study::read_data() {
  DataSettings& data = *sweep_.data;
  data.memory = memory_to_read(options_.run, sweep_.slurm);
  if (record_) keep_stored_classes(data, *record_);
  const bool is_where_stored =
      record_ && data.path == record_->data.relative_path && std::ranges::none_of(options_.overrides, moves_data);
  Dataset dataset = is_where_stored ? find_data(data, *record_, *database_) : load_data(sweep_, options_.data);
  describe_and_check_data(sweep_, dataset);
  return dataset;
}

StudyPlan Study::plan() {
  if (!sweep_.data) {
    say("note: the file has no `data` section, so its trials are only counted.");
    return {search::plan(sweep_.search)};
  }
  const auto restore = lift_memory_limit_on_exit(options_.run);
  check_runnable(sweep_);
  const Dataset dataset = read_data();
  return {search::plan(sweep_.search), lay_out(sweep_, dataset, options_.run)};
}

Outcome Study::run() {
  const auto restore = lift_memory_limit_on_exit(options_.run);
  check_runnable(sweep_);
  if (!record_ && !options_.replace) keep_stored_reading(sweep_, options_.database);
  follow_slurm_jobs(sweep_.name, options_);
  const Dataset dataset = read_data();
  if (sweep_.own_model) {
    // Claiming the machine sets this limit, but comes later, since testing a GPU needs an inspected model.
    fused::limit_host_memory(fused::host_memory_in_use() + memory_to_read(options_.run, sweep_.slurm));
    inspect_model(sweep_, dataset);
    say_remarks({}, idle_parameter_warnings(sweep_, dataset));
  }
  return train(dataset, claim_tested_machine(options_.run, dataset, sweep_));
}

}  // namespace hfta::tuner
