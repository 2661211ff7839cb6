#include "storage/writer.h"

#include <fmt/format.h>

#include <ctime>
#include <limits>
#include <variant>

#include "common/spelling.h"
#include "storage/access.h"
#include "storage/connection.h"
#include "storage/locks.h"

namespace hfta::storage {
namespace {

// Calls `use(type, value)` with the value's name in the `params` table and the value as SQLite takes it.
template <class Use>
void with_sql_value(const search::Value& value, const Use& use) {
  if (const auto* flag = std::get_if<bool>(&value)) return use("bool", int64_t{*flag});
  if (const auto* integer = std::get_if<int64_t>(&value)) return use("integer", *integer);
  if (const auto* real = std::get_if<double>(&value)) return use("real", *real);
  if (const auto* text = std::get_if<std::string>(&value)) return use("text", *text);
  if (const auto* composite = std::get_if<search::Composite>(&value)) return use("json", composite->json);
  use("null", nullptr);
}

// Saves a copy of a database that was moved or deleted into the sweep's folder. Returns advice for the user.
std::string rescue(const Connection& connection, const std::filesystem::path& folder) {
  const std::filesystem::path copy = folder / fmt::format("rescued-{}.db", std::time(nullptr));
  try {
    connection.copy_to(copy);
  } catch (const Error&) {  // The folder was deleted too.
    return "If it was moved, it has all that was stored. Keep its .checkpoints folder beside it, and " +
           spelling.command("resume") + " goes on.";
  }
  return fmt::format("All that was stored is in the moved file, and in {}. Move either back, and {} goes on.",
                     copy.string(), spelling.command("resume"));
}

}  // namespace

Writer::Writer(Database& database, const Sweep& sweep) : connection_(*database.connection_), path_(database.path()) {
  transaction([&] {
    // The random part keeps a new database from clearing out the checkpoints of one that had its name before.
    connection_.run(
        "INSERT OR IGNORE INTO sweeps (name, created, folder) VALUES (?, strftime('%Y-%m-%dT%H:%M:%SZ'), "
        "(SELECT count(*) + 1 FROM sweeps) || '-' || lower(hex(randomblob(4))))",
        sweep.name);
    Sweep stored;
    bool added = false;
    for (Query row = connection_.query("SELECT id, folder, changes() FROM sweeps WHERE name = ?", sweep.name);
         row.next();) {
      sweep_id_ = row.integer(0);
      stored.folder = row.text(1);
      added = row.integer(2) > 0;
    }
    folder_ = database.checkpoint_folder(stored);
    for (const auto& folder : {folder_.parent_path(), folder_}) make_folder_as_private_as(path_, folder);
    lock_ = FileLock::try_lock(folder_ / "lock");
    const bool needs_lease = lock_ && sharing_of(path_).is_on_network;
    if (needs_lease) lease_ = Lease::try_take(folder_ / "lease", machine_name());
    if (!lock_ || (needs_lease && !lease_)) {
      throw Refusal(
          fmt::format("{}: the sweep \"{}\" is running {}.\n"
                      "Wait for it or stop it. `hfta-tune leaderboard` shows how far it is.",
                      database.path().string(), sweep.name, lock_ ? "on another machine" : "in another process"));
    }
    if (added) update_sweep(sweep);
  });
}

Writer::~Writer() = default;

bool Writer::has_lost_sweep() const { return lease_ && lease_->is_lost(); }

void Writer::check_can_store() const {
  if (connection_.has_moved()) {
    throw Error(fmt::format("{}: the database was moved, replaced or deleted while the sweep ran.\n{}", path_.string(),
                            rescue(connection_, folder_)));
  }
  if (has_lost_sweep()) throw Error("another machine has taken this sweep over, so this process leaves it.");
}

void Writer::transaction(const std::function<void()>& changes) {
  check_can_store();
  connection_.transaction(Connection::Intent::kWrite, changes);
  if (connection_.has_moved()) check_can_store();  // No later transaction may come to notice it.
}

void Writer::update_sweep(const Sweep& sweep) {
  connection_.run(
      "UPDATE sweeps SET method = ?, settings = ?, metric = ?, goal = ?, summary = ?, metrics = '[]', repeats = ?, "
      "data_relative_path = ?, data_absolute_path = ?, data_fingerprint = ?, kernels = ?, width = ? WHERE id = ?",
      sweep.method, sweep.settings, sweep.objective.metric,
      sweep.objective.goal == search::Goal::kMaximize ? "maximize" : "minimize",
      sweep.objective.best_epoch ? "best" : "last", sweep.repeats, sweep.data.relative_path, sweep.data.absolute_path,
      sweep.data.fingerprint, sweep.kernels, sweep.width, sweep_id_);
  update_progress(sweep.seconds, sweep.finished);
  for (const std::string& metric : sweep.metrics) {
    connection_.run("UPDATE sweeps SET metrics = json_insert(metrics, '$[#]', ?) WHERE id = ?", metric, sweep_id_);
  }
  connection_.run("DELETE FROM folds WHERE sweep = ?", sweep_id_);
  for (int64_t fold = 0; fold < std::ssize(sweep.preprocessing); ++fold) {
    connection_.run("INSERT INTO folds VALUES (?, ?, ?)", sweep_id_, fold, sweep.preprocessing[fold]);
  }
}

void Writer::update_progress(double seconds, bool finished) {
  connection_.run("UPDATE sweeps SET seconds = ?, finished = ? WHERE id = ?", seconds, int64_t{finished}, sweep_id_);
}

void Writer::update_conclusion(const Conclusion& conclusion) {
  connection_.run("UPDATE sweeps SET ensemble = ?, errors = ?, model_file = ? WHERE id = ?", conclusion.ensemble,
                  conclusion.errors, conclusion.model_file, sweep_id_);
}

void Writer::remove_sweep() {
  for (const char* statement :
       {"DELETE FROM members WHERE sweep = ?", "DELETE FROM arrays WHERE sweep = ?",
        "DELETE FROM test_metrics WHERE sweep = ?", "DELETE FROM metrics WHERE sweep = ?",
        "DELETE FROM runs WHERE sweep = ?", "DELETE FROM params WHERE sweep = ?", "DELETE FROM trials WHERE sweep = ?",
        "DELETE FROM folds WHERE sweep = ?", "DELETE FROM sweeps WHERE id = ?"}) {
    connection_.run(statement, sweep_id_);
  }
}

void Writer::add_trial(const search::Trial& trial) {
  connection_.run("INSERT INTO trials (sweep, trial, state, max_epochs) VALUES (?, ?, ?, ?)", sweep_id_, trial.number,
                  search::to_text(trial.state), trial.max_epochs);
  for (const auto& param : trial.params) {
    with_sql_value(param.second, [&](const char* type, const auto& value) {
      connection_.run("INSERT INTO params VALUES (?, ?, ?, ?, ?)", sweep_id_, trial.number, param.first, type, value);
    });
  }
}

void Writer::update_trial(const search::Trial& trial) {
  const double value = trial.scores.empty() ? std::numeric_limits<double>::quiet_NaN() : trial.scores.back().value;
  connection_.run("UPDATE trials SET state = ?, epochs = ?, value = ? WHERE sweep = ? AND trial = ?",
                  search::to_text(trial.state), static_cast<int64_t>(trial.scores.size()), value, sweep_id_,
                  trial.number);
}

void Writer::put_run(int64_t trial, int64_t index, const Run& run, int64_t unchanged_epochs) {
  connection_.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, nullif(?, ''), nullif(?, ''))", sweep_id_, trial,
                  index, search::to_text(run.state), run.steps, run.checkpoint, run.failure);
  connection_.run("DELETE FROM metrics WHERE sweep = ? AND trial = ? AND run = ? AND epoch > ?", sweep_id_, trial,
                  index, unchanged_epochs);
  for (const auto& [name, curve] : run.curves) {
    for (int64_t epoch = unchanged_epochs; epoch < std::ssize(curve); ++epoch) {
      connection_.run("INSERT INTO metrics VALUES (?, ?, ?, ?, ?, ?)", sweep_id_, trial, index, name, epoch + 1,
                      curve[epoch]);
    }
  }
  connection_.run("DELETE FROM test_metrics WHERE sweep = ? AND trial = ? AND run = ?", sweep_id_, trial, index);
  for (const auto& [name, value] : run.test) {
    connection_.run("INSERT INTO test_metrics VALUES (?, ?, ?, ?, ?)", sweep_id_, trial, index, name, value);
  }
}

int64_t Writer::next_array_number() const {
  Query last = connection_.query("SELECT array FROM arrays WHERE sweep = ? ORDER BY array DESC LIMIT 1", sweep_id_);
  return last.next() ? last.integer(0) + 1 : 0;
}

int64_t Writer::add_array(const Array& array) {
  const int64_t number = next_array_number();
  connection_.run(
      "INSERT INTO arrays (sweep, array, backend, width, device, planned_bytes) VALUES (?, ?, ?, ?, ?, nullif(?, 0))",
      sweep_id_, number, array.backend, static_cast<int64_t>(array.members.size()), array.device, array.planned_bytes);
  for (int64_t slot = 0; const Member& member : array.members) {
    connection_.run("INSERT INTO members VALUES (?, ?, ?, ?, ?, ?)", sweep_id_, number, slot++, member.trial,
                    member.run, member.epochs);
  }
  return number;
}

void Writer::update_array(const Array& array) {
  constexpr double kNull = std::numeric_limits<double>::quiet_NaN();
  connection_.run(
      "UPDATE arrays SET finished = ?, failure = nullif(?, ''), throughput = ?, peak_bytes = nullif(?, 0), "
      "utilisation = ?, started = ?, ended = ? WHERE sweep = ? AND array = ?",
      int64_t{array.finished}, array.failure, array.usage.throughput.value_or(kNull), array.usage.peak_bytes,
      array.usage.utilisation.value_or(kNull), array.started.value_or(kNull), array.ended.value_or(kNull), sweep_id_,
      array.number);
}

}  // namespace hfta::storage
