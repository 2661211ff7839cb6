#include "tuner/report/export.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/linear.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "storage/writer.h"
#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/text.h"
#include "tuner/coordinate/coordinator.h"
#include "tuner/coordinate/wave_planner.h"
#include "tuner/data/table/load_table.h"
#include "tuner/report/leaderboard.h"
#include "tuner/study/stored_sweep.h"
#include "tuner/train/thread_pool.h"

// Uses exports as a stranger would: with the file's own metadata and plain ATen, and none of our readers or models.
namespace hfta::tuner {
namespace {

using nlohmann::json;

constexpr int kExampleRows = 150;

// The table's rows. The targets are noisy, so that a wrong epoch or a wrong trial gets another score.
json example_row(int64_t row) {
  const double size = 500 + 80 * std::sin(row);
  const std::string colour = std::array{"red", "green", "blue"}[row % 3];
  const double amount = size + (colour == "red" ? 60 : 0) + 40 * std::cos(7 * row);
  return {{"size", row % 11 == 0 ? json() : json(size)},
          {"colour", colour},
          {"amount", amount},
          {"band", amount < 480   ? "low"
                   : amount < 560 ? "middle"
                                  : "high"}};
}

class ExportedModel {
 public:
  explicit ExportedModel(std::string bytes) : bytes_(std::move(bytes)) {
    std::memcpy(&header_size_, bytes_.data(), 8);
    header_ = json::parse(bytes_.substr(8, header_size_));
  }

  [[nodiscard]] json metadata(const std::string& key) const {
    return json::parse(header_.at("__metadata__").at(key).get<std::string>());
  }
  [[nodiscard]] size_t count_tensors() const { return header_.size() - 1; }

  at::Tensor predict(const json& row) {
    const json preprocessing = metadata("preprocessing");
    std::vector<float> inputs;
    for (const json& input : preprocessing.at("inputs")) {
      const json& cell = row.at(input.at("column").get<std::string>());
      const double mean = input.at("mean");
      const double value = input.contains("category") ? static_cast<double>(cell == input.at("category"))
                           : cell.is_null()           ? mean
                                                      : cell.get<double>();
      inputs.push_back(static_cast<float>((value - mean) * input.at("factor").get<double>()));
    }
    const json model = metadata("model");
    at::Tensor x = at::from_blob(inputs.data(), {1, model.at("inputs").get<int64_t>()});
    for (int i = 0; i < model.at("depth").get<int>(); ++i) {
      x = layer(fmt::format("hidden{}", i), x);
      x = model.at("activation") == "tanh" ? x.tanh() : x.relu();
    }
    return layer("output", x)[0];
  }

 private:
  at::Tensor layer(const std::string& name, const at::Tensor& x) {
    return at::linear(x, tensor(name + ".weight"), tensor(name + ".bias"));
  }

  at::Tensor tensor(const std::string& name) {
    const json& entry = header_.at(name);
    return at::from_blob(&bytes_[8 + header_size_ + entry.at("data_offsets")[0].get<size_t>()],
                         entry.at("shape").get<std::vector<int64_t>>());
  }

  std::string bytes_;
  uint64_t header_size_ = 0;
  json header_;
};

class Exports : public testing::Test {
 protected:
  void train(const std::string& target, const std::string& settings) {
    std::string table = "size,colour," + target + "\n";
    for (int i = 0; i < kExampleRows; ++i) {
      const json row = example_row(i);
      table += fmt::format("{},{},{}\n", row.at("size").dump(), row.at("colour").dump(), row.at(target).dump());
    }
    folder_.write("table.csv", table);
    const Sweep sweep = parse_sweep(settings + R"(
method: random
run_cap: 4
parameters: {width: 9, activation: [relu, tanh], dropout: 0.2, optimizer: adam, lr: {min: 0.05, max: 0.2}, epochs: 12})",
                                    folder_.path() / "sweep.yaml");
    const Dataset dataset(*sweep.data);
    Problem problem(sweep, dataset, {.kernels = "auto", .width = 0});
    storage::Writer writer(database_, new_record(sweep, dataset, database_));
    Ledger ledger(database_, writer, 4);
    ThreadPool threads(problem);
    ASSERT_EQ(coordinate(problem, ledger, *scheduler_for(problem), threads, std::chrono::steady_clock::now()).ending,
              Ending::kFinished);
    results_ = database_.results(1);
    split_ = split_table(parse_columns(read_text(sweep.data->path), *sweep.data), *sweep.data);
  }

  ScratchFolder folder_;
  storage::Database database_{folder_.path() / "x.db", storage::Database::Access::kCreate};
  storage::Results results_;
  std::optional<Split> split_;
};

TEST_F(Exports, EachTrialsBestEpochGivesItsLeaderboardScore) {
  train("band", "data: {path: table.csv}\nmetric: {name: val_accuracy, goal: maximize, summary: best}");
  const Leaderboard leaderboard(results_);
  const std::vector<int64_t> rows = split_->rows(0).validation;
  int scored_before_the_end = 0;
  for (const Standing& standing : leaderboard.standings) {
    const auto trial = standing.is_winner ? std::nullopt : std::optional(standing.trial->number);
    ExportedModel model(export_weights(database_, 1, trial, 0).bytes());
    EXPECT_EQ(model.metadata("trial").at("number"), standing.trial->number);
    EXPECT_EQ(model.count_tensors(), 2 * model.metadata("model").at("depth").get<size_t>() + 2);
    const json classes = model.metadata("preprocessing").at("target").at("classes");
    double right = 0;
    double loss = 0;
    for (const int64_t row : rows) {
      const at::Tensor logits = model.predict(example_row(row));
      const int64_t label = std::find(classes.begin(), classes.end(), example_row(row).at("band")) - classes.begin();
      right += logits.argmax().item<int64_t>() == label ? 1 : 0;
      loss -= logits.log_softmax(0)[label].item<double>();
    }
    EXPECT_DOUBLE_EQ(right / std::ssize(rows), standing.summary.value.value());
    EXPECT_NEAR(loss / std::ssize(rows), standing.summary.metrics.at("val_loss"), 1e-5);
    scored_before_the_end += scored_epoch(standing, 0) < 12 ? 1 : 0;
  }
  EXPECT_GT(scored_before_the_end, 0);
}

TEST_F(Exports, TheRunsOfFoldsAndRepeatsAverageToTheScoreInTheTargetsUnits) {
  train("amount", "data: {path: table.csv, folds: 3}\nmetric: {name: val_rmse, goal: minimize}\nrepeats: 2");
  double mean_error = 0;
  for (int64_t run = 0; run < 6; ++run) {
    ExportedModel model(export_weights(database_, 1, std::nullopt, run).bytes());
    const json target = model.metadata("preprocessing").at("target");
    const std::vector<int64_t> rows = split_->rows(model.metadata("trial").at("fold")).validation;
    double squares = 0;
    for (const int64_t row : rows) {
      const auto output = model.predict(example_row(row)).item<double>();
      const double amount = output * target.at("scale").get<double>() + target.at("mean").get<double>();
      squares += std::pow(amount - example_row(row).at("amount").get<double>(), 2);
    }
    mean_error += std::sqrt(squares / std::ssize(rows)) / 6;
  }
  EXPECT_NEAR(mean_error, Leaderboard(results_).winner()->summary.value.value(), 1e-3);  // Of about 35.
}

}  // namespace
}  // namespace hfta::tuner
