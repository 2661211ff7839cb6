#include "tuner/study/stored_sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "common/spelling.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/data/image/labels.h"
#include "tuner/sweep/changes.h"
#include "tuner/task/fingerprint.h"
#include "tuner/task/tasks.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

std::string list(const Changes& changes) {
  std::string lines;
  for (const Change& change : changes.fields) lines += "\n  " + change.text;
  return lines;
}

// A file that is a link keeps its own name, which is the one that moves with the folder. No path stays none.
fs::path settled_path(const fs::path& path) {
  if (path.empty()) return path;
  const fs::path file = fs::absolute(path);
  return fs::weakly_canonical(file.parent_path()) / file.filename();
}

}  // namespace

void record_settings(storage::Sweep& record, const Sweep& sweep, const storage::Database& database) {
  const fs::path database_folder = database.path().parent_path();
  const fs::path absolute = settled_path(sweep.data->path);
  record.data.absolute_path = absolute.string();
  record.data.relative_path = absolute.lexically_proximate(database_folder).string();

  Sweep portable = sweep;
  if (sweep.own_model)
    portable.own_model->file = settled_path(sweep.own_model->file).lexically_proximate(database_folder);
  portable.data->path = record.data.relative_path;
  for (const auto& [key, other] : kOtherFiles) {
    const fs::path& given = (*sweep.data).*other;
    if (given.empty() || given.is_relative()) continue;
    const fs::path folder = fs::weakly_canonical(fs::absolute(sweep.data->folder() / "."));
    (*portable.data).*other =
        (fs::weakly_canonical(given.parent_path()) / given.filename()).lexically_proximate(folder);
  }
  record.settings = to_json(portable);
  record.method = search::to_text(sweep.search.method);
}

storage::Sweep new_record(const Sweep& sweep, const Dataset& dataset, const storage::Database& database) {
  storage::Sweep record{.name = sweep.name,
                        .objective = {.metric = sweep.metric.name,
                                      .goal = sweep.search.goal,
                                      .best_epoch = sweep.metric.summary == Summary::kBest},
                        .metrics = metric_names(sweep, dataset.task()),
                        .repeats = sweep.repeats,
                        .data = {.fingerprint = dataset.fingerprint()}};
  for (int64_t fold = 0; fold < dataset.folds(); ++fold)
    record.preprocessing.push_back(dataset.fold(fold).preprocessing);
  record_settings(record, sweep, database);
  return record;
}

Dataset find_data(DataSettings& data, const storage::Sweep& record, const storage::Database& database) {
  const fs::path beside = (database.path().parent_path() / record.data.relative_path).lexically_normal();
  const fs::path before = record.data.absolute_path;
  std::error_code ignored;
  const bool is_beside = fs::exists(beside, ignored);
  const bool is_as_before = before != beside && fs::exists(before, ignored);
  if (!is_beside && !is_as_before) {
    throw InputError(fmt::format("{}: the data of the sweep \"{}\" is not there{}.\nPut it back, or add {}.",
                                 beside.string(), record.name, before == beside ? "" : ", nor at " + before.string(),
                                 spelling.override("data.path=FILE")));
  }
  if (is_beside && is_as_before) {
    data.path = beside;
    try {
      if (Dataset dataset(data); dataset.fingerprint() == record.data.fingerprint) return dataset;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is some other file of the same name.
    }
  }
  data.path = is_as_before ? before : beside;
  return Dataset(data);
}

void keep_stored_classes(DataSettings& data, const storage::Sweep& record) {
  if (data.task || data.path.empty() || data.use == DataUse::kClouds) return;
  const auto stored = nlohmann::json::parse(record.preprocessing.front());
  if (!stored.contains("input") || stored.at("task") != "classification") return;
  std::vector<double> classes;
  for (const std::string name : stored.at("target").at("classes")) {
    const std::optional<int64_t> number = whole_number(name);
    if (!number) return;  // The name of a folder of images.
    classes.push_back(static_cast<double>(*number));
  }
  if (!look_like_classes(classes)) data.task = TaskKind::kClassification;
}

void keep_stored_reading(Sweep& sweep, const fs::path& database) {
  if (std::error_code ignored; !fs::exists(database, ignored)) return;
  try {
    const storage::Sweep record = storage::Database(database).sweep(sweep.name);
    const DataSettings stored = *sweep_from_json(record.settings, database.string()).data;
    if (stored.dates == DateOrder::kText && sweep.data->dates == DateOrder::kAuto) sweep.data->dates = stored.dates;
    if (stored.encoding.empty() && sweep.data->encoding == kUtf8) sweep.data->encoding.clear();
    if (stored.infer.empty() && !sweep.data->gives_infer) sweep.data->infer.clear();
    keep_stored_classes(*sweep.data, record);
  } catch (const storage::Error&) {  // NOLINT(bugprone-empty-catch): it has no such sweep, or will be refused later.
  }
}

Sweep reconcile(storage::Sweep& record, const Sweep& wanted, const Dataset& dataset, AllowedChanges allowed,
                const std::string& database_name) {
  const Sweep stored = sweep_from_json(record.settings, database_name);
  Changes changes = compare(stored, wanted);
  const bool reads_data_anew =
      std::ranges::any_of(changes.fields, [](const Change& change) { return change.field.starts_with("data."); });
  if (dataset.fingerprint() == record.data.fingerprint) {
    // These say how to read the table, and it reads the same: they only spell out what was inferred, or the reverse.
    std::vector<std::string> keys = kSpellingKeys;
    keys.insert(keys.end(), {"target", "task", "columns", "positive", "infer"});
    for (Change& change : changes.fields) {
      if (std::ranges::any_of(keys, [&](const std::string& key) { return change.field == "data." + key; })) {
        change.kind = Change::Kind::kHarmless;
      }
    }
  } else if (!reads_data_anew && wanted.data->path.empty()) {
    changes.fields.push_back({Change::Kind::kConflict, "the data", "data: it is not what the sweep ran on"});
  } else if (!reads_data_anew) {
    const bool is_table = dataset.shape().row.size() == 1 && wanted.data->use == DataUse::kRows;
    const std::string what = is_table ? "table" : "data";
    const bool has_other_files = (!is_table && !is_text(wanted.data->use)) || !wanted.data->validation_path.empty() ||
                                 !wanted.data->test_path.empty();
    changes.fields.push_back(
        {.kind = Change::Kind::kConflict,
         .field = "the " + what,
         .text = fmt::format("data: {}{} no longer holds the {} that the sweep ran on", wanted.data->path.string(),
                             has_other_files ? ", or a file that goes with it," : "", what)});
  }

  if (stored.own_model && wanted.own_model && !changes.has(Change::Kind::kConflict)) {
    if (metric_names(wanted, dataset.task()) != record.metrics) {
      changes.fields.push_back({Change::Kind::kConflict, "the loss", "the loss: with it, a run has other metrics"});
    } else if (const CodeChange change = compare_code(stored, wanted, dataset); change == CodeChange::kBehaviour) {
      changes.fields.push_back(
          {Change::Kind::kConflict, "the code",
           fmt::format(
               "the code: {}, its starting weights, its loss or a metric is not as it was, which {} cannot make up for",
               wanted.own_model->name, spelling.flag("extend"))});
    } else if (change == CodeChange::kData) {
      changes.fields.push_back({Change::Kind::kConflict, "the data", "data: it is not what the sweep ran on"});
    } else if (change == CodeChange::kSource) {
      changes.fields.push_back(
          {allowed == AllowedChanges::kExtensions ? Change::Kind::kConflict : Change::Kind::kExtension, "the code",
           fmt::format("the code: the source of {} or its loss was edited, though it does the same as far as was "
                       "tried. Only if no trial's results change, use {}",
                       wanted.own_model->name, spelling.flag("extend"))});
    }
  }

  const std::string refusal =
      fmt::format("{}: the stored sweep \"{}\" differs from this one:{}\n", database_name, record.name, list(changes));
  if (changes.has(Change::Kind::kConflict)) {
    std::string conflicts;
    for (const Change& change : changes.fields) {
      if (change.kind == Change::Kind::kConflict) conflicts += (conflicts.empty() ? "" : ", ") + change.field;
    }
    throw InputError(
        fmt::format("{}Its trials would not be comparable with new ones, so nothing was changed.\n"
                    "Undo the change to {}, or start a new sweep: {} with {}, or with another {}.",
                    refusal, conflicts, spelling.command("run FILE"), spelling.override("name=NEW"), spell("db")));
  }
  if (changes.has(Change::Kind::kExtension)) {
    if (allowed == AllowedChanges::kNothing) {
      throw InputError(
          fmt::format("{}Add {} to keep its trials and go on with these settings, or start a new sweep with {}.",
                      refusal, spelling.flag("extend"), spelling.override("name=NEW")));
    }
    record.finished = false;
  }
  if (!changes.fields.empty()) say(fmt::format("The sweep \"{}\" changes:{}", record.name, list(changes)));
  if (changes.extended.checkpoints.keep != wanted.checkpoints.keep) {
    say("note: the sweep goes on keeping the weights of as many trials as before. Only " +
        spelling.override("checkpoints.keep=N") + " lowers that.");
  }
  changes.extended.data->path = wanted.data->path;
  return changes.extended;
}

}  // namespace hfta::tuner
