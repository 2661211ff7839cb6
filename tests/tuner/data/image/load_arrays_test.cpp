#include <ATen/ops/cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <set>

#include "tests/tuner/base/scratch_folder.h"
#include "tests/tuner/data/image/npy.h"
#include "tuner/base/error.h"
#include "tuner/data/batches.h"
#include "tuner/data/image/mapped_file.h"
#include "tuner/data/image/shared_bytes.h"

namespace hfta::tuner {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class ArrayLoading : public testing::Test {
 protected:
  // Each value is its own index, plus 1.
  static std::string counted_npy(const std::vector<int64_t>& shape) {
    std::vector<float> values(c10::multiply_integers(shape));
    std::iota(values.begin(), values.end(), 1.0F);
    return npy_of(shape, values);
  }

  // 7, 8, 9, 7 and so on.
  static std::string labels_npy(int64_t rows) {
    std::vector<uint8_t> labels(rows);
    for (int64_t row = 0; row < rows; ++row) labels[row] = 7 + row % 3;
    return npy_of({rows}, labels);
  }

  Dataset load(const std::string& name, DataSettings settings = {}) {
    settings.path = folder_.path() / name;
    return Dataset(settings);
  }

  Dataset load_counted(const std::vector<int64_t>& shape, const DataSettings& settings = {}) {
    folder_.write("x.npy", counted_npy(shape));
    folder_.write("y.npy", labels_npy(shape[0]));
    return load("x.npy", settings);
  }

  std::string refusal_of(const std::vector<int64_t>& shape, const DataSettings& settings) {
    return message_of<InputError>([&] { return load_counted(shape, settings); });
  }

  // Undoes the scaling of images that the fold reports.
  static at::Tensor unscaled(const Fold& fold, const at::Tensor& images) {
    const nlohmann::json input = nlohmann::json::parse(fold.preprocessing).at("input");
    const at::Tensor values = images.to(at::kDouble);
    for (int64_t c = 0; c < values.size(1); ++c) {
      values.select(1, c).div_(input.at("factor")[c].get<double>()).add_(input.at("mean")[c].get<double>());
    }
    return values.round().to(at::kLong);
  }

  ScratchFolder folder_;
};

TEST_F(ArrayLoading, ChannelsComeFirstAndAreStandardisedByTheTrainingRows) {
  const Dataset dataset = load_counted({30, 6, 5, 3}, {.test = 0.2});
  EXPECT_EQ(dataset.description(),
            "x.npy: images of 3x6x5; classification into 3 classes (inferred); 18 to train, 6 to validate, 6 to test");
  const Fold fold = dataset.fold(0);
  EXPECT_THAT(fold.preprocessing, HasSubstr(R"("classes":["7","8","9"])"));
  const at::Tensor train = EvaluationBatches(fold.train, 100).at(0, 0)[0];
  EXPECT_LE(train.mean({0, 2, 3}).abs().max().item<double>(), 1e-6);
  EXPECT_LE(train.square().mean({0, 2, 3}).sub(1).abs().max().item<double>(), 1e-6);

  std::set<int64_t> seen;
  for (const Rows& rows : {fold.train, fold.validation, fold.test}) {
    const Batch batch = EvaluationBatches(rows, 100).at(0, 0);
    const at::Tensor images = unscaled(fold, batch[0]);
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t row = images[i][0][0][0].item<int64_t>() / 90;
      EXPECT_TRUE(seen.insert(row).second);
      EXPECT_EQ(images[i][2][4][1].item<int64_t>(), 1 + row * 90 + int64_t{4 * 5 + 1} * 3 + 2);
      EXPECT_EQ(batch[1][i].item<int64_t>(), row % 3);
    }
  }
  EXPECT_EQ(seen.size(), 30);
}

TEST_F(ArrayLoading, CropsAndFlipsAreShiftsThatDependOnlyOnThePosition) {
  const Fold fold = load_counted({250, 5, 6}, {.crop_padding = 1, .flip = true}).fold(0);
  const at::Tensor whole = TrainingBatches(fold.train, {.seed = 3, .batch_size = 200}).at(1, 0)[0];
  TrainingBatches small(fold.train, {.seed = 3, .batch_size = 10});
  TrainingBatches prefetched(fold.train, {.seed = 3, .batch_size = 10, .prefetch_to = c10::kCPU});
  for (const int64_t step : {19, 0, 7}) {
    EXPECT_TRUE(small.at(1, step)[0].equal(whole.narrow(0, 10 * step, 10)));
    EXPECT_TRUE(prefetched.at(1, step)[0].equal(whole.narrow(0, 10 * step, 10)));
  }

  std::set<std::tuple<int64_t, int64_t, int64_t>> kinds;
  for (const at::Tensor& image : unscaled(fold, whole).squeeze(1).unbind()) {
    const auto pixel = image.accessor<int64_t, 2>();
    const int64_t anchor = pixel[2][2] - 1, row = anchor / 30, down = anchor % 30 / 6 - 2;
    const int64_t way = pixel[2][3] - pixel[2][2], left = anchor % 6 - 2 * way;
    kinds.emplace(down, left, way);
    for (int64_t at = 0; at < 30; ++at) {
      const int64_t y = at / 6 + down, x = left + way * (at % 6);
      ASSERT_EQ(pixel[at / 6][at % 6], y < 0 || y > 4 || x < 0 || x > 5 ? 0 : 1 + row * 30 + y * 6 + x);
    }
  }
  EXPECT_EQ(kinds.size(), 3 * 3 * 2);
  EXPECT_GT(unscaled(fold, EvaluationBatches(fold.validation, 50).at(0, 0)[0]).min().item<int64_t>(), 0) << "no border";
}

TEST_F(ArrayLoading, HalvingAveragesNeighbours) {
  const Fold fold = load_counted({10, 8, 8}, {.resize = 4}).fold(0);
  const at::Tensor image = EvaluationBatches(fold.validation, 1).at(0, 0)[0];
  ASSERT_THAT(image.sizes(), ElementsAre(1, 1, 4, 4));
  const at::Tensor values = unscaled(fold, image.mul(2));  // Twice the distance from the mean.
  EXPECT_NEAR(values[0][0][2][2].sub(values[0][0][1][1]).item<double>(), 2 * (2 * 8 + 2), 1);
}

TEST_F(ArrayLoading, NoTrainingBatchHasOneRow) {
  TrainingBatches batches(load_counted({26, 4, 4}).fold(0).train, {.batch_size = 10});  // 21 rows.
  EXPECT_THAT(batches.sizes(), ElementsAre(10));
  EXPECT_EQ(batches.steps_per_epoch(), 2);
}

TEST_F(ArrayLoading, ALargeFileStaysMappedInItsOwnType) {
  folder_.write("x.npy", npy_of({300, 64, 64}, std::vector<uint8_t>(size_t{300} * 64 * 64, 5)));
  folder_.write("y.npy", labels_npy(300));
  const Fold fold = load("x.npy").fold(0);
  EXPECT_GT(mapped_bytes(), 300 * 64 * 64);
  EXPECT_EQ(fold.train.features.scalar_type(), at::kByte);
  EXPECT_EQ(fold.train.features.data_ptr(), fold.validation.features.data_ptr());
}

TEST_F(ArrayLoading, AMappedFileMayBeReplacedButOneThatIsRewrittenIsNamed) {
  const std::string bytes = npy_of({300, 64, 64}, std::vector<uint8_t>(size_t{300} * 64 * 64, 5));
  folder_.write("y.npy", labels_npy(300));
  for (const std::string change : {"removed", "cut short", "written again"}) {
    folder_.write("x.npy", bytes);
    std::filesystem::last_write_time(folder_.path() / "x.npy", {});
    const Fold fold = load("x.npy").fold(0);
    check_mapped_files();  // What an earlier round did to it is forgotten.
    if (change == "removed") {
      std::filesystem::remove(folder_.path() / "x.npy");
      EXPECT_NO_THROW(check_mapped_files());
    } else {
      folder_.write("x.npy", change == "cut short" ? "" : bytes);
      EXPECT_THAT(check_mapped_files,
                  testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("x.npy: it was rew")));
    }
    EXPECT_EQ(fold.train.features[-1].max().item<int>(), change == "cut short" ? 0 : 5) << change;
  }
}

TEST_F(ArrayLoading, AFolderGivesItsPartsAndLabelsByTheirNames) {
  const auto idx = [](const std::string& sizes, const std::string& bytes) {
    std::string header = {0, 0, 8, static_cast<char>(sizes.size())};
    for (const char size : sizes) header += {0, 0, 0, size};
    return gzipped(header + bytes);
  };
  folder_.write("train-images-idx3-ubyte.gz", idx({5, 2, 2}, "aaaabbbbccccddddeeee"));
  folder_.write("train-labels-idx1-ubyte.gz", idx({5}, {0, 1, 0, 1, 0}));
  folder_.write("t10k-images-idx3-ubyte.gz", idx({2, 2, 2}, "ffffgggg"));
  folder_.write("t10k-labels-idx1-ubyte.gz", idx({2}, {2, 1}));
  folder_.write("README.txt", "Two kinds of square.\n");
  const Dataset dataset = load("");
  EXPECT_THAT(dataset.description(), HasSubstr("3 classes (inferred); 4 to train, 1 to validate, 2 to test"));
  EXPECT_EQ(EvaluationBatches(dataset.fold(0).test, 9).at(0, 0)[1][0].item<int64_t>(), 2);
  EXPECT_EQ(load("train-images-idx3-ubyte.gz", {.test_path = "t10k-images-idx3-ubyte.gz"}).fingerprint(),
            dataset.fingerprint());
  EXPECT_NE(load("train-images-idx3-ubyte.gz", {.validation_path = "t10k-images-idx3-ubyte.gz"}).fingerprint(),
            dataset.fingerprint());
  folder_.write("t10k-images-idx3-ubyte.gz", idx({2, 2, 2}, "ffffgggh"));
  EXPECT_NE(load("").fingerprint(), dataset.fingerprint());
}

TEST_F(ArrayLoading, CifarBatchesAreJoined) {
  const auto record = [](char label) { return label + std::string(3072, static_cast<char>(20 * label)); };
  folder_.write("data_batch_1.bin", record(0) + record(1) + record(1));
  folder_.write("data_batch_2.bin", record(0) + record(2));
  folder_.write("test_batch.bin", record(2) + record(1));
  folder_.write("batches.meta.txt", "airplane\nautomobile\n");
  const Dataset dataset = load("");
  EXPECT_THAT(dataset.description(),
              AllOf(HasSubstr("images of 3x32x32"), HasSubstr("4 to train, 1 to validate, 2 to test")));
  const Fold fold = dataset.fold(0);
  const Batch batch = EvaluationBatches(fold.test, 2, c10::kCPU).at(0, 0);
  EXPECT_TRUE(unscaled(fold, batch[0]).eq(batch[1].mul(20).view({2, 1, 1, 1})).all().item<bool>());
}

TEST_F(ArrayLoading, AnArchiveGivesItsPartsAndLabelsByTheirNames) {
  DataSettings settings{.path = HFTA_SOURCE_DIR "/tests/tuner/data/image/samples/parts.npz"};
  EXPECT_THAT(Dataset(settings).description(),
              HasSubstr("classification into 3 classes (inferred); 6 to train, 2 to validate, 3 to test"));
  settings.target = "weight_train";
  const Dataset amounts(settings);
  EXPECT_EQ(amounts.task(), TaskKind::kRegression);
  EXPECT_THAT(amounts.fold(0).preprocessing, HasSubstr(R"("target":{"mean":3.0,)"));
  settings.target = "wieght_train";
  EXPECT_THAT(message_of<InputError>([&] { return Dataset(settings); }), HasSubstr(R"(Did you mean "weight_train"?)"));
}

TEST_F(ArrayLoading, AnArchivesTestRowsMayValidateAndANoteSaysIfTheyAlsoTest) {
  const Dataset dataset(
      {.path = HFTA_SOURCE_DIR "/tests/tuner/data/image/samples/two_parts.npz", .validation_path = "two_parts.npz"});
  EXPECT_THAT(dataset.description(), HasSubstr("6 to train, 3 to validate, 3 to test"));
  const auto note = testing::Contains(HasSubstr("the test rows are the validation rows again"));
  EXPECT_THAT(dataset.notices(), note);
  EXPECT_THAT(Dataset({.path = HFTA_SOURCE_DIR "/tests/tuner/data/image/samples/parts.npz"}).notices(),
              testing::Not(note));
}

TEST_F(ArrayLoading, TestRowsWithNoLabelsAreLeftOutAndOddOnesAreNoted) {
  folder_.write("x_train.npy", counted_npy({9, 2}));
  folder_.write("y_train.npy", labels_npy(9));
  folder_.write("x_test.npy", npy_of({2, 2}, std::vector<uint8_t>(4)));
  EXPECT_FALSE(load("").has_test());
  EXPECT_THAT(load("").notices(), ElementsAre(HasSubstr("have no labels"), HasSubstr("training rows: x_train.npy")));
  folder_.write("y_test.npy", npy_of({2}, std::vector<int64_t>{9, 10}));
  EXPECT_THAT(load("").notices(), ElementsAre(HasSubstr("training rows"), HasSubstr("test rows: x_test.npy"),
                                              HasSubstr("of another type"), HasSubstr("no training row: 10.")));
}

TEST_F(ArrayLoading, LabelsMayBeTheOnlyArrayOfAnArchive) {
  const std::filesystem::path samples = HFTA_SOURCE_DIR "/tests/tuner/data/image/samples";
  EXPECT_THAT(load_counted({6, 4}, {.labels = samples / "labels.npz"}).fold(0).preprocessing,
              HasSubstr(R"("classes":["3","5"])"));
  EXPECT_THAT(refusal_of({6, 4}, {.labels = samples / "parts.npz"}), HasSubstr("which of these holds the labels"));
}

TEST_F(ArrayLoading, CloudsKeepTheirProportionsAndMayLabelPoints) {
  folder_.write("points.npy", counted_npy({10, 3, 4}));
  std::vector<int64_t> parts(40, 5);
  parts[1] = 6;
  folder_.write("parts.npy", npy_of({10, 4}, parts));
  const Dataset dataset = load("points.npy", {.labels = "parts.npy", .use = DataUse::kClouds});
  EXPECT_TRUE(dataset.shape().labels_points);
  const Batch batch = EvaluationBatches(dataset.fold(0).train, 8).at(0, 0);
  ASSERT_THAT(batch[0].sizes(), ElementsAre(8, 4, 3));
  EXPECT_THAT(batch[1].sizes(), ElementsAre(8, 4));
  EXPECT_LE(batch[0].mean({0, 1}).abs().max().item<double>(), 1e-6);
  EXPECT_NEAR(batch[0].square().mean().item<double>(), 1, 1e-6);
}

TEST_F(ArrayLoading, AGeneratorGetsImagesFromMinusOneToOneAndNormalNoise) {
  folder_.write("x.npy", counted_npy({100, 8, 8}));
  TrainingBatches batches(load("x.npy", {.use = DataUse::kGeneration}).fold(0).train, {.batch_size = 80});
  const Batch batch = batches.at(0, 0);
  EXPECT_NEAR(batch[0].min().item<double>(), -1, 1e-6);
  EXPECT_NEAR(batch[0].max().item<double>(), 1, 1e-6);
  EXPECT_NEAR(batch[1].mean().item<double>(), 0, 0.03);  // Four standard errors of 20,480 draws.
  EXPECT_NEAR(batch[1].square().mean().item<double>(), 1, 0.04);
  EXPECT_FALSE(batch[1].equal(batches.at(1, 0)[1]));
}

TEST_F(ArrayLoading, MistakesAreNamed) {
  EXPECT_THAT(refusal_of({9, 4}, {.use = DataUse::kImages, .model = "lenet"}),
              HasSubstr("[9, 4], but lenet needs images"));
  EXPECT_THAT(refusal_of({9, 4}, {.flip = true}), HasSubstr("flip need images"));
  EXPECT_THAT(refusal_of({9, 5, 6}, {.use = DataUse::kClouds}), HasSubstr("pointnet needs [clouds, points, 3]"));
  EXPECT_THAT(refusal_of({9, 28, 28}, {.use = DataUse::kGeneration}), HasSubstr("Set `resize: 32`"));
  EXPECT_THAT(refusal_of({9, 5, 6, 7}, {}), HasSubstr("which axis counts the channels"));
  EXPECT_THAT(refusal_of({9, 4, 4}, {.use = DataUse::kNextToken}), HasSubstr("needs text"));

  folder_.write("short.npy", labels_npy(8));
  EXPECT_THAT(refusal_of({9, 4}, {.labels = "short.npy"}),
              AllOf(HasSubstr("short.npy: its shape is [8]"), HasSubstr("has 9 rows")));
  folder_.write("other.npy", npy_of({8, 1}, std::vector<float>{1, 2, 3, NAN, 5, 6, 7, 8}));
  EXPECT_THAT(refusal_of({9, 4}, {.test_path = "other.npy"}), HasSubstr("Name their file with `test_labels`"));
  const DataSettings with_test{.test_path = "other.npy", .test_labels = "short.npy"};
  EXPECT_THAT(refusal_of({9, 4}, with_test), HasSubstr("Give rows of one shape"));
  EXPECT_THAT(refusal_of({9, 1}, with_test), HasSubstr("other.npy: the row at index 3 holds a NaN"));
  folder_.write("labels.npy", labels_npy(9));
  EXPECT_THAT(refusal_of({9, 4}, {}), HasSubstr("could be any of labels.npy, y.npy"));
}

}  // namespace
}  // namespace hfta::tuner
