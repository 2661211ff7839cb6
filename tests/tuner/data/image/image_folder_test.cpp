#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "tests/tuner/base/scratch_folder.h"
#include "tests/tuner/data/image/encoders.h"
#include "tuner/base/error.h"
#include "tuner/data/batches.h"

namespace hfta::tuner {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class ImageFolder : public testing::Test {
 protected:
  static std::string plain_png(int grey, uint32_t height = 8, uint32_t width = 8) {
    return PngImage{height, width, std::vector(size_t{height} * width, grey)}.bytes();
  }

  // Their greys count up from 1, over all calls.
  void write_images(const std::vector<std::string>& names) {
    for (const std::string& name : names) folder_.write(name, plain_png(++grey_));
  }

  Dataset load(const std::string& name, DataSettings settings = {}) {
    settings.path = folder_.path() / name;
    return Dataset(settings);
  }

  std::string refusal_of(const std::string& name, const DataSettings& settings = {}) {
    return message_of<InputError>([&] { return load(name, settings); });
  }

  // The first stored value and the label of each row.
  static std::map<int, int> labels_by_grey(const std::vector<Rows>& parts) {
    std::map<int, int> labels;
    for (const Rows& rows : parts) {
      for (int64_t row = 0; row < rows.size(); ++row) {
        const int64_t index = rows.index_of(row);
        labels[rows.features[index].flatten()[0].item<int>()] = rows.targets[index].item<int>();
      }
    }
    return labels;
  }

  ScratchFolder folder_;
  int grey_ = 0;
};

TEST_F(ImageFolder, SubFoldersAreClassesWhateverElseLiesThere) {
  write_images({"pets/train/a.PNG", "pets/cat/is_png.jpg", "pets/cat/old/no_ending", "pets/Zebra/a.png",
                "pets/b\xe4r/a.png", "pets/preview.png", "pets/.cache/a.png", "pets/__MACOSX/cat/a.png"});
  folder_.write("pets/Zebra/is_jpeg.png", JpegImage{8, 8, std::vector(64, 99)}.bytes());
  for (const char* stray : {".DS_Store", "cat/._a.png", "cat/Thumbs.db", "cat/list.txt", "empty/notes.txt"}) {
    folder_.write(std::string("pets/") + stray, "something\n");
  }
  std::filesystem::create_directory_symlink("..", folder_ / "pets/cat/loop");
  const Dataset dataset = load("pets/");
  EXPECT_THAT(dataset.description(), HasSubstr("images of 1x8x8; classification into 4 classes"));
  const Fold fold = dataset.fold(0);
  EXPECT_THAT(fold.preprocessing, HasSubstr("\"classes\":[\"Zebra\",\"b\uFFFDr\",\"cat\",\"train\"]"));
  EXPECT_THAT(labels_by_grey({fold.train, fold.validation}),
              ElementsAre(Pair(1, 3), Pair(2, 2), Pair(3, 2), Pair(4, 0), Pair(5, 1), Pair(99, 0)));
  EXPECT_THAT(dataset.notices(), Contains(AllOf(HasSubstr("1 image"), HasSubstr("preview.png"))));
  EXPECT_THAT(dataset.notices(), Contains(AllOf(HasSubstr("2 files"), HasSubstr("list.txt"))));
}

TEST_F(ImageFolder, PartsAreFoundByNameOrGiven) {
  write_images({"set/training_set/training_set/a/1.png", "set/training_set/training_set/b/1.png", "set/Val/b/1.png",
                "set/test/b/1.png", "set/test/a/1.png", "set/unlabelled/1.png"});
  const Dataset dataset = load("set");
  const Fold fold = dataset.fold(0);
  EXPECT_THAT(labels_by_grey({fold.train}), ElementsAre(Pair(1, 0), Pair(2, 1)));
  EXPECT_THAT(labels_by_grey({fold.validation}), ElementsAre(Pair(3, 1)));
  EXPECT_THAT(labels_by_grey({fold.test}), ElementsAre(Pair(4, 1), Pair(5, 0)));
  EXPECT_THAT(dataset.notices(), Contains(HasSubstr("unlabelled is left out")));
  EXPECT_EQ(load("set/training_set", {.validation_path = "../Val", .test_path = "../test"}).fingerprint(),
            dataset.fingerprint());
  EXPECT_NE(load("set/training_set", {.validation_path = "../test", .test_path = "../Val"}).fingerprint(),
            dataset.fingerprint());

  std::filesystem::remove_all(folder_ / "set/test");
  write_images({"set/test/1.png"});
  EXPECT_FALSE(load("set").has_test());
  EXPECT_THAT(load("set").notices(), Contains(HasSubstr("test is left out")));
}

TEST_F(ImageFolder, AGeneratorNeedsNoClasses) {
  write_images({"faces/1.png", "faces/2.png", "faces/more/3.png", "faces/more/4.png", "faces/more/5.png"});
  const Dataset dataset = load("faces", {.use = DataUse::kGeneration});
  EXPECT_THAT(dataset.description(), HasSubstr("generation; 4 to train, 1 to validate"));
  const at::Tensor images = EvaluationBatches(dataset.fold(0).train, 9).at(0, 0)[0];
  EXPECT_NEAR(images.min().item<double>(), -1, 1e-6);
  EXPECT_NEAR(images.max().item<double>(), 1, 1e-6);
}

TEST_F(ImageFolder, MixedImagesGetOneSizeAndLoseNoColourOrDepth) {
  folder_.write("set/a/grey.png", plain_png(2, 5, 9));
  folder_.write("set/b/colour.png", PngImage{1, 1, {1000, 2000, 3000}, PNG_COLOR_TYPE_RGB, 16}.bytes());
  EXPECT_THAT(refusal_of("set"),
              AllOf(HasSubstr("colour.png: it is 1x1"), HasSubstr("grey.png is 5x9"), HasSubstr("`resize`")));
  const Dataset dataset = load("set", {.resize = 3});
  EXPECT_THAT(dataset.shape().row, ElementsAre(3, 3, 3));
  const at::Tensor images = dataset.fold(0).train.features.round();
  EXPECT_TRUE(images[0].eq(2 * 257).all().item<bool>());
  for (int c = 0; c < 3; ++c) EXPECT_TRUE(images[1].select(2, c).eq(1000 * (c + 1)).all().item<bool>());
}

TEST_F(ImageFolder, OnlyLargeImagesAreStoredResized) {
  write_images({"set/a/1.png", "set/b/1.png"});
  for (const auto& [resize, stored] : {std::pair{4, 4}, {16, 8}}) {
    const Fold fold = load("set", {.resize = resize}).fold(0);
    EXPECT_THAT(fold.train.features.sizes(), ElementsAre(2, stored, stored, 1));
    EXPECT_THAT(EvaluationBatches(fold.train, 1).at(0, 0)[0].sizes(), ElementsAre(1, 1, resize, resize));
  }
}

TEST_F(ImageFolder, TheFingerprintFollowsImagesAndClassesButNotThePlace) {
  write_images({"old/a/1.png", "old/a/2.png", "old/b/3.png"});
  std::string before = load("old").fingerprint();
  std::filesystem::rename(folder_ / "old", folder_ / "set");
  folder_.write("set/a/notes.txt", "New.\n");
  EXPECT_EQ(load("set").fingerprint(), before);
  const auto expect_change = [&] {
    EXPECT_NE(std::exchange(before, load("set").fingerprint()), load("set").fingerprint());
  };
  std::filesystem::rename(folder_ / "set/a/2.png", folder_ / "set/b/2.png");
  expect_change();
  std::filesystem::rename(folder_ / "set/b", folder_ / "set/c");
  expect_change();
  write_images({"set/a/1.png"});
  expect_change();
  write_images({"set/c/4.png"});
  expect_change();
}

TEST_F(ImageFolder, EveryBrokenFileIsNamed) {
  write_images({"set/a/1.png", "set/b/1.png"});
  folder_.write("set/a/page.JPG", "<html>Not found</html>\n");
  folder_.write("set/b/empty.png", "");
  std::filesystem::create_symlink("gone", folder_ / "set/b/link.jpeg");
  EXPECT_THAT(refusal_of("set"), AllOf(HasSubstr("page.JPG: this is not a PNG or JPEG image: it is a web page"),
                                       HasSubstr("empty.png"), HasSubstr("link.jpeg")));
}

TEST_F(ImageFolder, MistakesAreNamed) {
  write_images({"set/cat/1.png", "set/dog/1.png", "other/Cat/1.png", "flat/train/1.png", "flat/test/1.png",
                "mixed/cat/1.png", "mixed/val/cat/1.png", "two/train/a/1.png", "two/train_old/a/1.png"});
  folder_.write("none/a/1.bmp", "BM");
  EXPECT_THAT(refusal_of("set/cat"), HasSubstr("its images have no classes"));
  EXPECT_THAT(refusal_of("flat"), HasSubstr("train: its images have no classes"));
  EXPECT_THAT(refusal_of("other"), HasSubstr("its only class is Cat"));
  EXPECT_THAT(refusal_of("mixed"), HasSubstr("val: this seems to be a part of the data"));
  EXPECT_THAT(refusal_of("two"), HasSubstr("either train or train_old"));
  EXPECT_THAT(refusal_of("none"), HasSubstr("has no PNG or JPEG image"));
  EXPECT_THAT(refusal_of("set/cat/1.png"), HasSubstr("Name a folder of images"));
  EXPECT_THAT(refusal_of("set", {.test_path = "../other"}), HasSubstr(R"(Did you mean "cat"?)"));
  EXPECT_THAT(refusal_of("set", {.test_path = "../othr"}), HasSubstr(R"(Did you mean "other"?)"));
  EXPECT_THAT(refusal_of("set", {.test_path = "cat/1.png"}), HasSubstr("Name a folder here too"));
  EXPECT_THAT(refusal_of("set", {.labels = "y.npy"}), HasSubstr("Remove the files of labels"));
  EXPECT_THAT(refusal_of("set", {.task = TaskKind::kRegression}), HasSubstr("Remove `task`"));
  EXPECT_THAT(refusal_of("set", {.use = DataUse::kNextToken}), HasSubstr("needs text"));
}

}  // namespace
}  // namespace hfta::tuner
