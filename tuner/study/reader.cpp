#include "tuner/study/reader.h"

#include <algorithm>

#include "tuner/report/formats.h"
#include "tuner/report/html/page.h"
#include "tuner/report/output.h"
#include "tuner/report/text.h"

namespace hfta::tuner {
namespace {

// A live run's file may just have been replaced by the next one, which is no loss.
void forget_lost_checkpoints(storage::Results& results, const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const search::Trial& trial : results.trials) {
    if (search::is_live(trial.state) && std::filesystem::exists(folder, ignored)) continue;
    for (storage::Run& run : results.runs[trial.number]) {
      if (!run.checkpoint.empty() && !std::filesystem::exists(folder / run.checkpoint, ignored)) run.checkpoint.clear();
    }
  }
}

}  // namespace

bool StudyReader::has_sweep(const std::string& name) const {
  return std::ranges::count(database_.sweeps(), name, &storage::Sweep::name) > 0;
}

std::string StudyReader::sweeps(Format format) const {
  return (format == Format::kJson ? sweeps_json : sweeps_text)(list_sweeps(database_));
}

std::string StudyReader::leaderboard(const Name& name, const Query& query, Format format) const {
  const storage::Results results = database_.results(id_of(name));
  const Leaderboard board(results);
  const Selection selection = select(board, query);
  if (format == Format::kCsv) return leaderboard_csv(board, selection);
  return format == Format::kJson ? leaderboard_json(board, selection) : leaderboard_text(board, selection);
}

std::string StudyReader::trial(const Name& name, std::optional<int64_t> number, Format format) const {
  storage::Results results = database_.results(id_of(name));
  forget_lost_checkpoints(results, database_.checkpoint_folder(results.sweep));
  const Leaderboard board(results);
  return (format == Format::kJson ? trial_json : trial_text)(board, board.standing(number));
}

std::string StudyReader::arrays(const Name& name, Format format) const {
  return (format == Format::kJson ? arrays_json : arrays_text)(database_.arrays(id_of(name)));
}

Document StudyReader::report(const Name& name) const {
  const storage::Results results = database_.results(id_of(name));
  return {html_report(Leaderboard(results), database_.arrays(results.sweep.id)),
          file_stem(results.sweep) + "-report.html",
          report_has_charts() ? ""
                              : "it has no charts, as this program was built without plotly.js.\n"
                                "Install the Python package plotly, and then build or install hfta-tune again."};
}

Document StudyReader::optuna_study(const Name& name) const {
  const storage::Results results = database_.results(id_of(name));
  return {optuna_journal(Leaderboard(results), database_.arrays(results.sweep.id)),
          file_stem(results.sweep) + "-optuna.log"};
}

Export StudyReader::weights(const Name& name, std::optional<int64_t> trial, std::optional<int64_t> run) const {
  return export_weights(database_, id_of(name), trial, run);
}

void StudyReader::write(const std::string& destination, std::string_view bytes) const {
  write_output(destination, bytes, &database_);
}

}  // namespace hfta::tuner
