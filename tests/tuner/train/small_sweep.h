#pragma once

#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <string>

#include <vector>
#include "storage/writer.h"
#include "tests/storage/temporary_folder.h"
#include "tuner/coordinate/coordinator.h"
#include "tuner/coordinate/wave_planner.h"
#include "tuner/study/stored_sweep.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// A stored sweep with no trials, on a table of 100 rows in a temporary folder. Its 80 training rows make three batches.
struct SmallSweep {
  explicit SmallSweep(const std::string& settings = "", const RunOptions& options = {.kernels = "lanes", .width = 4},
                      const Machine& machine = {}, const std::vector<std::string>& overrides = {})
      : sweep(read(settings, overrides)),
        dataset(*sweep.data),
        problem(sweep, dataset, options, machine),
        database(folder / "x.db", storage::Database::Access::kCreate),
        writer(database, new_record(sweep, dataset, database)) {}

  [[nodiscard]] Sweep read(const std::string& settings, const std::vector<std::string>& overrides) const {
    std::ofstream table(folder / "table.csv");
    table << "x,y,label\n";
    for (int row = 0; row < 100; ++row) {
      table << fmt::format("{},{},{}\n", std::sin(row), std::cos(3 * row), std::sin(row) > 0 ? "up" : "down");
    }
    return parse_sweep(settings + R"(
method: random
data: {path: table.csv}
parameters: {width: 6, dropout: 0.25, lr: {min: 0.001, max: 0.1}, batch_size: 32, epochs: 4})",
                       folder / "sweep.yaml", overrides);
  }

  TrainingStats train(Ledger& ledger, Executor&& executor) {
    return coordinate(problem, ledger, *scheduler_for(problem), executor, std::chrono::steady_clock::now());
  }

  storage::TemporaryFolder folder;
  Sweep sweep;
  Dataset dataset;
  Problem problem;
  storage::Database database;
  storage::Writer writer;
};

}  // namespace hfta::tuner
