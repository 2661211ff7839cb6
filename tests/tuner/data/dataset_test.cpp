#include "tuner/data/dataset.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "tests/tuner/data/table/tables.h"
#include "tuner/data/batches.h"
#include "tuner/data/table/load_table.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Dataset load(const std::string& text, DataSettings settings = {}) {
  const ScratchFolder folder;
  settings.path = folder.write("t.csv", text);
  return Dataset(settings);
}

float feature(const Rows& rows, size_t row, int64_t input) {
  return rows.features.accessor<float, 2>()[static_cast<int64_t>(row)][input];
}

// Each row's x is its number squared, past a large offset, and its amount is 5 x + 3.
double x_of(int64_t row) { return 1e9 + static_cast<double>(row * row); }

std::string amounts(int rows) {
  return table_of("x,amount", rows, [](int row) { return fmt::format("{},{}", x_of(row), 5 * x_of(row) + 3); });
}

TEST(Dataset, EachFoldIsStandardisedByItsOwnTrainingRows) {
  const DataSettings settings{.test = 0.2, .folds = 3, .seed = 4};
  const Dataset dataset = load(amounts(50), settings);
  EXPECT_EQ(dataset.description(),
            "t.csv: 50 rows, 1 input; regression of \"amount\" (inferred); 3 folds of 40 rows in all, 10 to test");
  EXPECT_EQ(dataset.outputs(), 1);
  for (int64_t index = 0; index < 3; ++index) {
    const FoldRows rows = split_table(parsed(amounts(50)), settings).rows(index);
    const auto count = static_cast<double>(rows.train.size());
    double mean = 0;
    double variance = 0;
    for (const int64_t row : rows.train) mean += x_of(row) / count;
    for (const int64_t row : rows.train) variance += std::pow(x_of(row) - mean, 2) / count;

    const Fold fold = dataset.fold(index);
    EXPECT_NEAR(fold.target_scale, 5 * std::sqrt(variance), 1e-6);
    const auto target = nlohmann::json::parse(fold.preprocessing).at("target");
    EXPECT_NEAR(target.at("mean").get<double>(), 5 * mean + 3, 1e-4);
    EXPECT_EQ(target.at("scale").get<double>(), fold.target_scale);
    for (const auto& [part, indices] :
         {std::pair{fold.train, rows.train}, {fold.validation, rows.validation}, {fold.test, rows.test}}) {
      ASSERT_THAT(part.targets.sizes(), ElementsAre(std::ssize(indices), 1));
      for (size_t i = 0; i < indices.size(); ++i) {
        const double want = (x_of(indices[i]) - mean) / std::sqrt(variance);
        EXPECT_NEAR(feature(part, i, 0), want, 1e-6);
        EXPECT_NEAR(part.targets.data_ptr<float>()[i], want, 1e-6);
      }
    }
  }
}

TEST(Dataset, TextGapsAndConstantsBecomeTheInputsThatItsJsonDescribes) {
  const auto size = [](int64_t row) { return row % 5 == 0 ? NAN : static_cast<double>(row % 7); };
  const auto colour = [](int64_t row) { return std::array{"red", "blue", ""}[row % 3]; };
  const std::string text = table_of("size,kind,colour,same", 40, [&](int row) {
    return fmt::format("{},{},{},0.1", size(row), row % 4 == 0 ? "cat" : "bat", colour(row));
  });
  const Dataset dataset = load(text, {.target = "kind"});
  EXPECT_EQ(
      dataset.description(),
      "t.csv: 40 rows, 4 inputs; classification of \"kind\" into 2 classes (inferred); 32 to train, 8 to validate");
  const Fold fold = dataset.fold(0);
  const auto json = nlohmann::json::parse(fold.preprocessing);
  EXPECT_EQ(json.at("target").dump(), R"({"classes":["bat","cat"],"column":"kind","number":2})");
  EXPECT_EQ(json.at("inputs")[1].dump(), R"({"category":"blue","column":"colour","factor":1.0,"mean":0.0,"number":3})");
  EXPECT_EQ(json.at("inputs")[3].dump(), R"({"column":"same","factor":0.0,"mean":0.1,"number":4,"range":[0.1,0.1]})");

  const double mean = json.at("inputs")[0].at("mean");
  const double factor = json.at("inputs")[0].at("factor");
  const std::vector<int64_t> rows = split_table(parsed(text, {.target = "kind"}), {}).rows(0).train;
  double sum = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_NEAR(feature(fold.train, i, 0), rows[i] % 5 == 0 ? 0 : (size(rows[i]) - mean) * factor, 1e-6);
    EXPECT_EQ(feature(fold.train, i, 1), rows[i] % 3 == 1 ? 1 : 0);
    EXPECT_EQ(feature(fold.train, i, 2), rows[i] % 3 == 0 ? 1 : 0);
    EXPECT_EQ(feature(fold.train, i, 3), 0);
    EXPECT_EQ(fold.train.targets.data_ptr<int64_t>()[i], rows[i] % 4 == 0 ? 1 : 0);
    sum += feature(fold.train, i, 0);
  }
  EXPECT_NEAR(sum, 0, 1e-5);
  EXPECT_THAT(fold.test.features.sizes(), ElementsAre(0, 4));
}

TEST(Dataset, AnInputThatVariesOnlyOutsideTheTrainingRowsIsZero) {
  const int64_t odd_row = split_table(parsed(amounts(30)), {}).rows(0).validation[0];
  const auto line = [&](int row) { return fmt::format("{},{}.5", row == odd_row ? 1e6 : 2, row); };
  EXPECT_EQ(feature(load(table_of("x,y", 30, line)).fold(0).validation, 0, 0), 0);
}

// Row i has the label i, and every feature i.
Rows numbered_rows(int64_t count, int64_t inputs) {
  const at::Tensor labels = at::empty({count}, at::kLong);
  std::iota(labels.data_ptr<int64_t>(), labels.data_ptr<int64_t>() + count, 0);
  return {.features = labels.to(at::kFloat).unsqueeze(1).repeat({1, inputs}), .targets = labels};
}

std::vector<int64_t> numbers_in(const Batch& batch) {
  EXPECT_TRUE(batch[0].is_contiguous() && batch[1].is_contiguous());
  EXPECT_TRUE(batch[0].select(1, -1).to(at::kLong).equal(batch[1]));
  return {batch[1].data_ptr<int64_t>(), batch[1].data_ptr<int64_t>() + batch[1].numel()};
}

std::vector<int64_t> epoch_of(TrainingBatches& batches, int64_t epoch) {
  std::vector<int64_t> seen;
  for (int64_t step = 0; step < batches.steps_per_epoch(); ++step) {
    const std::vector<int64_t> numbers = numbers_in(batches.at(epoch, step));
    EXPECT_THAT(batches.sizes(), testing::Contains(std::ssize(numbers)));
    seen.insert(seen.end(), numbers.begin(), numbers.end());
  }
  return seen;
}

TEST(Batches, AnEpochSeesEachRowOnceInAnOrderOfItsOwn) {
  for (const int64_t inputs : {1, 700, 20000}) {  // One block of gathered rows, several, and one per step.
    TrainingBatches batches(numbered_rows(103, inputs), {.seed = 5, .batch_size = 10});
    EXPECT_EQ(batches.steps_per_epoch(), 11);
    EXPECT_THAT(batches.sizes(), ElementsAre(10, 3));
    const std::vector<int64_t> first = epoch_of(batches, 0);
    EXPECT_EQ(first.size(), 103U);
    EXPECT_EQ(std::set(first.begin(), first.end()).size(), 103U);
    EXPECT_NE(epoch_of(batches, 1), first);

    TrainingBatches narrow(numbered_rows(103, 2), {.seed = 5, .batch_size = 10});
    TrainingBatches reseeded(numbered_rows(103, 2), {.seed = 6, .batch_size = 10});
    EXPECT_EQ(epoch_of(narrow, 0), first);
    EXPECT_NE(epoch_of(reseeded, 0), first);
  }
}

TEST(Batches, StartingAtAnyStepGivesTheSameBatch) {
  const Rows rows = numbered_rows(103, 700);
  const BatchSettings settings{.seed = 1, .batch_size = 10, .steps_per_epoch = 7};
  TrainingBatches unbroken(rows, settings);
  std::vector<Batch> kept;
  kept.reserve(35);
  for (int64_t i = 0; i < 35; ++i) kept.push_back(unbroken.at(i / 7, i % 7));
  for (int64_t i = 34; i >= 0; --i) {
    EXPECT_EQ(numbers_in(TrainingBatches(rows, settings).at(i / 7, i % 7)), numbers_in(kept[i])) << i;
    EXPECT_EQ(numbers_in(unbroken.at(i / 7, i % 7)), numbers_in(kept[i])) << i;
  }
}

TEST(Batches, ShortEpochsGoOnThroughTheRows) {
  const Rows rows = numbered_rows(40, 2);
  TrainingBatches whole(rows, {.batch_size = 10});
  TrainingBatches halves(rows, {.batch_size = 10, .steps_per_epoch = 2});
  std::vector<int64_t> seen = epoch_of(halves, 2);
  for (const int64_t row : epoch_of(halves, 3)) seen.push_back(row);
  EXPECT_EQ(seen, epoch_of(whole, 1));
  EXPECT_THAT(halves.sizes(), ElementsAre(10));
}

TEST(Batches, ABatchLargerThanTheTableIsAllOfIt) {
  TrainingBatches batches(numbered_rows(7, 2), {.batch_size = int64_t{1} << 62});
  EXPECT_THAT(batches.sizes(), ElementsAre(7));
  EXPECT_EQ(epoch_of(batches, 3).size(), 7U);
}

TEST(Batches, EvaluationKeepsTheOrderAndExamplesDiffer) {
  EvaluationBatches batches(numbered_rows(5, 2), 3);
  ASSERT_EQ(batches.steps_per_epoch(), 2);
  EXPECT_THAT(batches.sizes(), ElementsAre(3, 2));
  EXPECT_THAT(numbers_in(batches.at(0, 0)), ElementsAre(0, 1, 2));
  EXPECT_THAT(numbers_in(batches.at(0, 1)), ElementsAre(3, 4));
  EXPECT_THAT(EvaluationBatches(numbered_rows(0, 2), 3).sizes(), IsEmpty());

  const Rows rows = numbered_rows(50, 2);
  EXPECT_EQ(numbers_in(example_batch(rows, 8, 1)), numbers_in(example_batch(rows, 8, 1)));
  EXPECT_NE(numbers_in(example_batch(rows, 8, 1)), numbers_in(example_batch(rows, 8, 2)));
  EXPECT_EQ(numbers_in(example_batch(rows, 120, 0)).size(), 120U);
}

}  // namespace
}  // namespace hfta::tuner
