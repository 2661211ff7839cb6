#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "tests/e2e/harness.h"

// What the tests of running share.
namespace hfta::e2e {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

inline const std::string kClasses = "data: {path: classes.csv}\nmetric: {name: val_accuracy, goal: maximize}\n";

// The first column of a query's first row.
inline std::string cell(const Folder& folder, const std::string& sql, const std::string& database = "hfta-tune.db") {
  const std::vector<Row> rows = folder.query(sql, database);
  return rows.empty() ? "" : rows.front().begin()->second;
}

inline double test_metric(const Folder& folder, const std::string& name) {
  return std::stod(cell(folder, "SELECT value FROM test_metrics WHERE name = '" + name + "'"));
}

// Every stored result of a sweep, bit for bit, without what may differ between two runs of it: its name, its times,
// and how its trials were packed. `trials` is a condition on the column `trial`.
inline std::vector<Row> stored_results(const Folder& folder, int sweep = 1, const std::string& trials = "1") {
  std::vector<Row> rows;
  for (const std::string table : {"trials", "params", "runs", "metrics", "test_metrics"}) {
    std::string sql = "SELECT * FROM " + table + " WHERE sweep = " + std::to_string(sweep);
    for (Row& row : folder.query(sql.append(" AND ").append(trials))) {
      row.erase("sweep");
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

inline testing::AssertionResult same_rows(const std::vector<Row>& got, const std::vector<Row>& want) {
  if (want.empty()) return testing::AssertionFailure() << "there is nothing to compare";
  const auto [left, right] = std::ranges::mismatch(got, want);
  if (left == got.end() && right == want.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << (left == got.end() ? "no row" : testing::PrintToString(*left))
                                     << "\nfor " << (right == want.end() ? "no row" : testing::PrintToString(*right));
}

// The names of the files in the checkpoint folders, apart from locks.
inline std::vector<std::string> checkpoint_files(const Folder& folder) {
  std::vector<std::string> names;
  for (const std::filesystem::path path : folder.files()) {
    if (path.string().find(".checkpoints/") != std::string::npos && path.filename() != "lock") {
      names.push_back(path.filename().string());
    }
  }
  std::ranges::sort(names);
  return names;
}

inline std::vector<std::string> stored_checkpoints(const Folder& folder) {
  return column(folder.query("SELECT checkpoint FROM runs WHERE checkpoint IS NOT NULL ORDER BY 1"), "checkpoint");
}

inline std::string checkpoint_path(const Folder& folder, const std::string& name) {
  return "hfta-tune.db.checkpoints/" + cell(folder, "SELECT folder FROM sweeps") + "/" + name;
}

// Whether a live run has a checkpoint.
inline bool is_under_way(const Folder& folder) {
  return !folder.query("SELECT 1 FROM runs WHERE state = 'RUNNING' AND checkpoint IS NOT NULL").empty();
}

// For tests that need a GPU.
class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    // The device is looked for before the file.
    static const std::string error = folder.run({"run", "missing.yaml", "--device", "cuda"}).err;
    if (error.find("--device") != std::string::npos) GTEST_SKIP() << error;
  }

  const Folder folder;
};

}  // namespace hfta::e2e
