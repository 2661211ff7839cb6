#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "tests/e2e/sweeps.h"
#include "tests/tuner/data/image/encoders.h"
#include "tests/tuner/data/image/npy.h"

namespace hfta::e2e {
namespace {

// Writes three small data sets, each of which is easy to learn.
void write_examples(const Folder& folder) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<int64_t> labels;
  std::vector<uint8_t> pixels;
  std::vector<float> points;
  std::vector<int64_t> halves;
  std::string text;
  for (int64_t row = 0; row < 80; ++row) {
    labels.push_back(row % 2);
    // Stripes that run across or down.
    for (size_t at = 0; at < 256; ++at) pixels.push_back((row % 2 == 0 ? at / 32 : at / 2) % 2 * 150 + random() % 100);
    const std::vector<int> image(pixels.end() - 256, pixels.end());
    const std::string name = (row % 2 == 0 ? "stripes/across/" : "stripes/down/") + std::to_string(row);
    std::filesystem::create_directories((folder.path() / name).parent_path());
    folder.write(name, row % 3 == 0 ? tuner::JpegImage{16, 16, image}.bytes() : tuner::PngImage{16, 16, image}.bytes());
    // A flat cloud, or a tall one.
    for (int at = 0; at < 12 * 3; ++at) {
      const float stretch = at % 3 == 2 && row % 2 == 1 ? 5 : 1;
      points.push_back(stretch * (static_cast<float>(random() % 200) / 100 - 1));
      if (at % 3 == 0) halves.push_back(points.back() > 0 ? 1 : 0);
    }
    text += "aaaaaaaaaaaabbbbbbbbbbbbbéééééééééééééé";
  }
  folder.write("images.npy", tuner::npy_of({80, 16, 16}, pixels));
  folder.write("labels.npy", tuner::npy_of({80}, labels));
  folder.write("points.npy", tuner::npy_of({80, 12, 3}, points));
  folder.write("halves.npy", tuner::npy_of({80, 12}, halves));
  folder.write("text.txt", text);
}

struct ModelCase {
  std::string name;
  std::string data;
  std::string parameters;
  double least_accuracy = 0.9;
  std::string rest;

  [[nodiscard]] std::string yaml() const {
    return "method: grid\ndata: {test: 0.2, " + data +
           "}\nparameters: {lr: [0.005, 0.01], epochs: 5, batch_size: 16, " + parameters + "}\n" + rest;
  }
};

const std::string kImages = "path: images.npy, flip: true, crop_padding: 1";
const std::string kEncoder = "width: 16, depth: 1, feedforward: 16, heads: 2";
const ModelCase kLenet = {"lenet", kImages, "model: lenet, width: 4"};
const ModelCase kLenetOnFolder = {"lenet_on_a_folder", "path: stripes, resize: 14", "model: lenet, width: 4"};
const ModelCase kTransformer = {"transformer", "path: text.txt, context: 8", "model: transformer, " + kEncoder};
const ModelCase kBert = {"bert", "path: text.txt, context: 8", "model: bert, dropout: 0.05, " + kEncoder, 0.75};
const ModelCase kGan = {"dcgan", kImages + ", resize: 8", "model: dcgan, width: 4, latent: 5, generator_lr: 0.02"};

nlohmann::json exported_model(const Folder& folder) {
  const std::string bytes = folder.succeed({"export", "-o", "-"}).out;
  nlohmann::json header;
  std::istringstream(bytes.substr(8)) >> header;
  return nlohmann::json::parse(header.at("__metadata__").at("model").get<std::string>());
}

class EachModel : public testing::TestWithParam<ModelCase> {};

TEST_P(EachModel, LearnsFusedAndIsTestedAndExported) {
  const Folder folder;
  write_examples(folder);
  EXPECT_THAT(folder.sweep(GetParam().yaml(), {"--width", "2"}).err,
              AllOf(Not(HasSubstr("slower")), Not(HasSubstr("warning"))));
  EXPECT_EQ(cell(folder, "SELECT min(backend = 'single' OR width = 2) AND sum(backend = 'unfused') = 0 FROM arrays"),
            "1");
  EXPECT_GE(test_metric(folder, "test_accuracy"), GetParam().least_accuracy);
  EXPECT_LE(test_metric(folder, "test_accuracy"), 1 + 1e-12);
  EXPECT_THAT(GetParam().name, testing::StartsWith(exported_model(folder).at("name")));
}

INSTANTIATE_TEST_SUITE_P(
    Models, EachModel,
    testing::Values(ModelCase{"mlp", "path: images.npy", "width: 8"}, kLenet, kLenetOnFolder,
                    ModelCase{"layers", kImages, "model: layers, filters: 4", 0.9,
                              "layers: [{conv: $filters}, batch_norm, relu, max_pool, {channel_dropout: 0.1}, "
                              "global_avg_pool, flatten, {linear: 8}]\nsteps_per_epoch: 8"},
                    ModelCase{"resnet18", "path: images.npy", "model: resnet18, width: 4, depth: 1", 0.9,
                              "steps_per_epoch: 8"},
                    kTransformer, kBert,
                    ModelCase{"pointnet", "path: points.npy", "model: pointnet, width: 2", 0.9, "steps_per_epoch: 24"},
                    ModelCase{"pointnet_segments", "path: points.npy, labels: halves.npy", "model: pointnet, width: 4",
                              0.8, "steps_per_epoch: 10"}),
    [](const auto& info) { return info.param.name; });

TEST(Gan, ItsSamplesImproveAndItsGeneratorHasARateOfItsOwn) {
  const Folder folder;
  write_examples(folder);
  // A GAN swings from epoch to epoch, so each is scored by its best.
  folder.sweep(kGan.yaml() + "steps_per_epoch: 20\nmetric: {name: val_energy_distance, summary: best}",
               {"--set", "lr=[0.0005, 0.001]", "--set", "generator_lr=[0, 0.005]"});
  const std::vector<Row> rows = folder.leaderboard();
  ASSERT_EQ(rows.size(), 4);
  std::vector<double> frozen;
  for (const Row& row : rows) {
    if (std::stod(row.at("params_generator_lr")) == 0) frozen.push_back(std::stod(row.at("value")));
  }
  EXPECT_NEAR(frozen.at(0), frozen.at(1), 1e-6);
  EXPECT_LT(std::stod(rows[0].at("value")), 0.75 * frozen[0]);
  EXPECT_TRUE(std::isfinite(test_metric(folder, "test_energy_distance")));
  EXPECT_EQ(exported_model(folder).dump(), R"({"inputs":64,"latent":5,"name":"dcgan","shape":[1,8,8],"width":4})");
}

TEST(RandomBatches, AreTheSameAfterAStopAndAMove) {
  ModelCase with_files = kLenet;
  with_files.data += ", labels: labels.npy, validation_path: images.npy";
  for (const ModelCase& model : {with_files, kLenetOnFolder, kBert, kGan}) {
    const std::string yaml = model.yaml() + "steps_per_epoch: 11";
    const Folder unbroken;
    write_examples(unbroken);
    unbroken.sweep(yaml);

    const Folder first;
    write_examples(first);
    first.write("sweep.yaml", yaml);
    Process process(first.path(), {"run", "sweep.yaml", "--set", "checkpoints.interval=0"});
    ASSERT_TRUE(process.run_until([&] { return is_under_way(first); })) << process.err_so_far();
    process.signal(SIGINT);
    ASSERT_EQ(process.wait().status, 130);
    const Folder folder;
    for (const std::filesystem::path& path : std::vector(std::filesystem::directory_iterator(first.path()), {})) {
      std::filesystem::rename(path, folder.path() / path.filename());
    }
    folder.succeed({"resume", "--set", "checkpoints.interval=30"});
    EXPECT_TRUE(same_rows(stored_results(folder), stored_results(unbroken))) << model.name;
  }
}

TEST(Mismatch, OfModelAndDataIsRefusedBeforeAnythingIsWritten) {
  const Folder folder;
  write_examples(folder);
  for (const auto& [model, message] : std::vector<std::pair<ModelCase, std::string>>{
           {{"", "path: classes.csv", "model: lenet"}, "the model lenet needs images"},
           {{"", "path: images.npy, resize: 8", "model: lenet"}, "at least 12x12"},
           {{"", "path: text.txt", "model: bert, width: 10"}, "does not split into 8 heads"},
           {{"", "path: images.npy", "model: layers", 0, "layers: [{linear: 4}]"}, "sweep.yaml:4: the model layers"}}) {
    folder.write("sweep.yaml", model.yaml());
    const Outcome outcome = folder.run({"run", "sweep.yaml"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "hfta-tune.db"));
}

TEST(MappedData, MayBeLargerThanTheMemoryCapAndIsNeverAnOutput) {
  const Folder folder;
  constexpr int64_t kRows = 8000;  // Of 64 KiB, in a file that is mostly a hole.
  const std::string start = tuner::npy_of({kRows, 256, 256}, std::vector<uint8_t>());
  folder.write("x.npy", start);
  std::filesystem::resize_file(folder.path() / "x.npy", start.size() + kRows * 65536);
  std::vector<uint8_t> labels(kRows);
  std::fill_n(labels.begin(), kRows / 2, 1);
  folder.write("y.npy", tuner::npy_of({kRows}, labels));
  folder.sweep(
      "method: grid\ndata: {path: x.npy, resize: 4, test: 0.001, validation: 0.001}\nsteps_per_epoch: 3\n"
      "parameters: {epochs: 1}",
      {"--memory", "400MiB"});
  EXPECT_THAT(column(folder.leaderboard(), "state"), ElementsAre("COMPLETE"));
  EXPECT_EQ(folder.run({"export", "-o", "y.npy"}).status, 2);
}

// Their own data is large, or comes with ./dev build.
TEST(Examples, ThoseOfOtherDataRunToo) {
  const Folder folder;
  write_examples(folder);
  const std::map<std::string, std::string> files = {
      {"fashion", "images.npy"}, {"text", "text.txt"}, {"shapes", "points.npy"}};
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(HFTA_SOURCE_DIR "/configs")) {
    const std::string name = path.filename();
    if (name.starts_with("digits") || path.extension() != ".yaml") continue;
    const std::string data = "data.path=" + files.at(name.substr(0, name.find('-')));
    EXPECT_THAT(folder
                    .succeed({"run", path, "--set", data, "--set", "data.target=null", "--set", "steps_per_epoch=1",
                              "--set", "run_cap=1"})
                    .err,
                Not(testing::ContainsRegex("warning: ([^t]|t[^h]|the [^w])")));  // Only "the winner" may be poor.
  }
}

// Over a few steps of SGD, rounding stays small.
void expect_first_epoch_as_on_cpu(const Folder& folder, const ModelCase& model) {
  write_examples(folder);
  const Arguments cpu = {"--set", "epochs=1",      "--set", "steps_per_epoch=5",
                         "--set", "optimizer=sgd", "--db",  model.name + "-cpu"};
  Arguments gpu = cpu;
  gpu.back() = model.name + "-gpu";
  gpu.insert(gpu.end(), {"--device", "cuda"});
  folder.sweep(model.yaml(), cpu);
  EXPECT_THAT(folder.sweep(model.yaml(), gpu).err, AllOf(HasSubstr("on cuda:0"), Not(HasSubstr("slower"))));
  const std::string sql = "SELECT value FROM metrics WHERE name != 'val_accuracy' ORDER BY trial, name";
  const std::vector<std::string> got = column(folder.query(sql, model.name + "-gpu"), "value");
  const std::vector<std::string> wanted = column(folder.query(sql, model.name + "-cpu"), "value");
  ASSERT_GE(wanted.size(), 4);
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(std::stod(got[i]), std::stod(wanted[i]), 1e-4) << model.name << i;
}

TEST_F(Cuda, ImagesTrainAsOnTheCpu) {
  expect_first_epoch_as_on_cpu(folder, kLenet);
  expect_first_epoch_as_on_cpu(folder, kGan);
}

TEST_F(Cuda, TextTrainsAsOnTheCpu) { expect_first_epoch_as_on_cpu(folder, kBert); }

}  // namespace
}  // namespace hfta::e2e
