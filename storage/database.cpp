#include "storage/database.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "common/spelling.h"
#include "storage/access.h"
#include "storage/connection.h"
#include "storage/locks.h"
#include "storage/schema.h"
#include "storage/scores.h"

namespace hfta::storage {
namespace {

namespace fs = std::filesystem;

fs::path checkpoints_of(const fs::path& database) { return database.string() + ".checkpoints"; }

// Without shared locks even a reader does harm: SQLite would take the other machine's live journal for that of a crash,
// and roll it back.
void refuse_if_written_elsewhere(const fs::path& path, const std::string& name) {
  std::error_code none;
  for (const fs::path& folder : fs::directory_iterator(checkpoints_of(path), none)) {
    const std::optional<std::string> machine = Lease::other_holder(folder / "lease", machine_name());
    if (!machine) continue;
    throw Refusal(
        fmt::format("{}: a sweep is running on {}, and this file system keeps its locks to each machine.\n"
                    "Use the database on that machine, or wait until the sweep has stopped.",
                    name, *machine));
  }
}

Connection::Mode prepare_to_open(const fs::path& path, const std::string& name, Database::Access access) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    throw Refusal(fmt::format("{}: this is {}.\nGive {} a file, such as results.db.", name,
                              fs::is_directory(path, error) ? "a folder" : "not an ordinary file", spell("db")));
  }
  if (!fs::exists(path, error)) {
    if (access != Database::Access::kCreate) {
      throw Refusal(fmt::format("{}: there is no such database.\nName one with {}, or start a sweep with {}.", name,
                                spell("db"), spelling.command("run FILE")));
    }
    fs::create_directories(path.parent_path(), error);
    if (error) throw Refusal(fmt::format("{}: cannot make the database's folder: {}.", name, error.message()));
    return Connection::Mode::kCreate;
  }
  if (sharing_of(path).has_local_locks) refuse_if_written_elsewhere(path, name);
  if (access == Database::Access::kRead) {
    return may_write(path) && acts_for_owner(path) ? Connection::Mode::kExisting : Connection::Mode::kReadOnly;
  }
  if (!may_write(path)) {
    throw Refusal(fmt::format(
        "{}: you may not write the database or its folder.\nChange their permissions, or choose another with {}.", name,
        spell("db")));
  }
  remove_readers_log(path);
  return Connection::Mode::kExisting;
}

search::State read_state(std::string_view text) {
  const auto state = search::state_from_text(text);
  if (!state) throw Error(fmt::format("the database holds the unknown state \"{}\". Was it edited by hand?", text));
  return *state;
}

search::Value read_value(const Query& row, std::string_view type, int column) {
  if (type == "bool") return row.integer(column) != 0;
  if (type == "integer") return row.integer(column);
  if (type == "real") return row.real(column);
  if (type == "text") return row.text(column);
  if (type == "json") return search::Composite{row.text(column)};
  return {};
}

// Every sweep, or the one with this id.
std::vector<Sweep> read_sweeps(Connection& connection, std::optional<int64_t> id) {
  std::vector<Sweep> sweeps;
  Query row = connection.query(
      "SELECT id, created, folder, name, method, settings, metric, goal, summary, repeats, data_relative_path, "
      "data_absolute_path, data_fingerprint, kernels, width, seconds, finished, ensemble, errors, model_file "
      "FROM sweeps WHERE ?1 < 0 OR id = ?1 ORDER BY id",
      id.value_or(-1));
  while (row.next()) {
    Sweep& sweep = sweeps.emplace_back(
        Sweep{.id = row.integer(0),
              .created = row.text(1),
              .folder = row.text(2),
              .name = row.text(3),
              .method = row.text(4),
              .settings = row.text(5),
              .objective = {.metric = row.text(6),
                            .goal = row.view(7) == "maximize" ? search::Goal::kMaximize : search::Goal::kMinimize,
                            .best_epoch = row.view(8) == "best"},
              .repeats = row.integer(9),
              .data = {.relative_path = row.text(10), .absolute_path = row.text(11), .fingerprint = row.text(12)},
              .kernels = row.text(13),
              .width = row.integer(14),
              .seconds = row.real(15),
              .finished = row.integer(16) != 0,
              .conclusion = {row.text(17), row.text(18), row.text(19)}});
    Query metric = connection.query(
        "SELECT j.value FROM sweeps s, json_each(s.metrics) j WHERE s.id = ? ORDER BY j.key", sweep.id);
    while (metric.next()) sweep.metrics.push_back(metric.text(0));
    Query fold = connection.query("SELECT preprocessing FROM folds WHERE sweep = ? ORDER BY fold", sweep.id);
    while (fold.next()) sweep.preprocessing.push_back(fold.text(0));
  }
  return sweeps;
}

void read_trials(Connection& connection, Results& results) {
  const int64_t id = results.sweep.id;
  Query trial = connection.query("SELECT trial, state, max_epochs FROM trials WHERE sweep = ? ORDER BY trial", id);
  while (trial.next()) {
    if (trial.integer(0) != std::ssize(results.trials)) {
      throw Error(fmt::format("the database lacks trial {}. Was it edited by hand?", results.trials.size()));
    }
    results.trials.push_back(
        {.number = trial.integer(0), .state = read_state(trial.view(1)), .max_epochs = trial.integer(2)});
  }
  Query param = connection.query("SELECT trial, name, type, value FROM params WHERE sweep = ?", id);
  while (param.next()) {
    results.trials.at(param.integer(0)).params.emplace(param.text(1), read_value(param, param.view(2), 3));
  }
}

void read_runs(Connection& connection, Results& results) {
  const int64_t id = results.sweep.id;
  results.runs.assign(results.trials.size(), std::vector<Run>(results.sweep.runs_per_trial()));
  const auto run_of = [&](const Query& row) -> Run& { return results.runs.at(row.integer(0)).at(row.integer(1)); };

  Query run = connection.query("SELECT trial, run, state, steps, checkpoint, failure FROM runs WHERE sweep = ?", id);
  while (run.next()) {
    run_of(run) = {
        .state = read_state(run.view(2)), .steps = run.integer(3), .checkpoint = run.text(4), .failure = run.text(5)};
  }
  Query metric = connection.query(
      "SELECT trial, run, name, epoch, value FROM metrics WHERE sweep = ? ORDER BY trial, run, name, epoch", id);
  for (std::vector<double>* curve = nullptr; metric.next();) {
    if (curve == nullptr || metric.integer(3) == 1) curve = &run_of(metric).curves[metric.text(2)];
    curve->push_back(metric.real(4));
  }
  Query test = connection.query("SELECT trial, run, name, value FROM test_metrics WHERE sweep = ?", id);
  while (test.next()) run_of(test).test.emplace(test.text(2), test.real(3));
}

// Without its members.
Array read_array(const Query& row) {
  const auto unless_null = [&](int column) {
    return std::isnan(row.real(column)) ? std::nullopt : std::optional(row.real(column));
  };
  return {.number = row.integer(0),
          .backend = row.text(1),
          .device = row.text(2),
          .planned_bytes = row.integer(3),
          .finished = row.integer(4) != 0,
          .failure = row.text(5),
          .usage = {.throughput = unless_null(6), .peak_bytes = row.integer(7), .utilisation = unless_null(8)},
          .started = unless_null(9),
          .ended = unless_null(10)};
}

}  // namespace

Database::Database(const fs::path& path, Access access) {
  if (path.empty()) throw Refusal("the database's path is empty. Give " + spell("db") + " a file.");
  std::error_code error;
  path_ = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw Refusal(fmt::format("{}: cannot open the database: {}.", path.string(), error.message()));

  connection_ = std::make_unique<Connection>(path_, prepare_to_open(path_, path.string(), access));
  const int64_t version = check_schema(*connection_, path.string());
  if (version == 0 && access != Access::kCreate) {
    throw Refusal(
        fmt::format("{}: the database is empty.\nStart a sweep with {}.", path.string(), spelling.command("run FILE")));
  }
  if (access == Access::kRead) {
    if (version < schema_version()) {
      connection_->move_to_memory();
      upgrade_schema(*connection_);
    }
    connection_->run("PRAGMA query_only = ON");
    return;
  }
  // Write the schema before switching to the write-ahead log, so that the file's own header has our application id.
  if (version < schema_version()) upgrade_schema(*connection_);
  connection_->use_journal(sharing_of(path_).is_on_network ? Connection::Journal::kRollback
                                                           : Connection::Journal::kWriteAheadLog);
}

Database::~Database() = default;

std::vector<Sweep> Database::sweeps() const {
  std::vector<Sweep> sweeps;
  connection_->transaction(Connection::Intent::kRead, [&] { sweeps = read_sweeps(*connection_, std::nullopt); });
  return sweeps;
}

Sweep Database::sweep(const std::optional<std::string>& name) const {
  const std::vector<Sweep> all = sweeps();
  if (all.empty()) {
    throw Refusal(fmt::format("{}: the database holds no sweep.\nStart one with {}.", path_.string(),
                              spelling.command("run FILE")));
  }
  if (!name) return all.back();
  std::vector<std::string> names;
  for (const Sweep& sweep : all) {
    if (sweep.name == *name) return sweep;
    names.push_back(sweep.name);
  }
  throw Refusal(
      fmt::format("{}: no sweep is named \"{}\".\nIt holds: {}.", path_.string(), *name, fmt::join(names, ", ")));
}

Results Database::results(int64_t sweep_id) const {
  Results results;
  connection_->transaction(Connection::Intent::kRead, [&] {
    std::vector<Sweep> found = read_sweeps(*connection_, sweep_id);
    if (found.size() != 1) throw Refusal(fmt::format("{}: no sweep has the id {}.", path_.string(), sweep_id));
    results.sweep = std::move(found.front());
    read_trials(*connection_, results);
    read_runs(*connection_, results);
  });
  for (search::Trial& trial : results.trials)
    trial.scores = scores(results.runs[trial.number], results.sweep.objective);
  return results;
}

std::vector<Array> Database::arrays(int64_t sweep_id, Arrays which) const {
  std::vector<Array> arrays;
  Query row = connection_->query(
      "SELECT array, backend, device, planned_bytes, finished, failure, throughput, peak_bytes, utilisation, started, "
      "ended, trial, run, epochs FROM arrays JOIN members USING (sweep, array) "
      "WHERE sweep = ? AND (? OR NOT finished) ORDER BY array, slot",
      sweep_id, int64_t{which == Arrays::kAll});
  while (row.next()) {
    if (arrays.empty() || arrays.back().number != row.integer(0)) arrays.push_back(read_array(row));
    arrays.back().members.push_back({.trial = row.integer(11), .run = row.integer(12), .epochs = row.integer(13)});
  }
  return arrays;
}

fs::path Database::checkpoint_folder(const Sweep& sweep) const {
  // A writer removes files from this folder, so no stored name may point elsewhere.
  if (sweep.folder.empty() || sweep.folder.find_first_of("./") != std::string::npos) {
    throw Error(fmt::format("{}: \"{}\" cannot be a folder of checkpoints.", path_.string(), sweep.folder));
  }
  return checkpoints_of(path_) / sweep.folder;
}

}  // namespace hfta::storage
