#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/error.h"
#include "tuner/data/batches.h"
#include "tuner/data/text/vocabulary.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Dataset load_text(const std::string& text, DataSettings settings) {
  const ScratchFolder folder;
  settings.path = folder.write("t.txt", text);
  return Dataset(settings);
}

// The rows of a batch's tensor as text.
std::vector<std::string> spelt(const Fold& fold, const at::Tensor& rows) {
  const std::vector<std::string> tokens = nlohmann::json::parse(fold.preprocessing).at("target").at("classes");
  std::vector<std::string> texts;
  for (const at::Tensor& row : rows.unbind()) {
    texts.emplace_back();
    for (const at::Tensor& token : row.unbind()) texts.back() += tokens.at(token.item<int64_t>());
  }
  return texts;
}

TEST(Corpus, CharactersAreSplitInOrderAndPredictTheNext) {
  const DataSettings settings{.validation = 0.25, .test = 0.25, .context = 3, .use = DataUse::kNextToken};
  const Dataset dataset = load_text("aé😀b\r\ncabbbaZcé😀a", settings);
  EXPECT_EQ(dataset.description(),
            "t.txt: text by characters, with a vocabulary of 8; 8 to train, 4 to validate, 4 to test");
  EXPECT_THAT(dataset.notices(), ElementsAre(HasSubstr("1 of the 4 validation characters")));
  const Fold fold = dataset.fold(0);
  const Batch train = EvaluationBatches(fold.train, 9).at(0, 0);
  EXPECT_THAT(spelt(fold, train[0]), ElementsAre("aé😀", "b\nc"));
  EXPECT_THAT(spelt(fold, train[1]), ElementsAre("é😀b", "\nca"));
  EXPECT_THAT(spelt(fold, EvaluationBatches(fold.validation, 9, c10::kCPU).at(0, 0)[1]), ElementsAre("ba<unknown>"));
  EXPECT_THAT(spelt(fold, EvaluationBatches(fold.test, 9).at(0, 0)[0]), ElementsAre("cé😀"));
  EXPECT_THAT(message_of<InputError>([&] { return load_text("abcabcabc", settings); }),
              HasSubstr("too few for rows of 3"));
}

TEST(Corpus, WordsThatOccurOnceAreUnknown) {
  const Vocabulary vocabulary("to be\n or  not\tto be \n", Tokens::kWords);
  EXPECT_THAT(vocabulary.tokens(), ElementsAre("<unknown>", "<mask>", "\n", "be", "to"));
  EXPECT_THAT(vocabulary.encode(" not to\nbe"), ElementsAre(0, 4, 2, 3));
}

TEST(Corpus, MasksAreBertsAndDependOnlyOnThePosition) {
  std::string text;
  for (int i = 0; i < 25000; ++i) text += static_cast<char>('a' + i % 20);
  const Dataset dataset = load_text(text, {.context = 20, .use = DataUse::kMaskedTokens});
  EXPECT_EQ(dataset.shape().labelled_share, 0.15);
  const Fold fold = dataset.fold(0);
  TrainingBatches whole(fold.train, {.seed = 2, .batch_size = 1000});
  const Batch batch = whole.at(0, 0);
  const at::Tensor chosen = batch[1].ne(-100);
  EXPECT_TRUE(chosen.sum(1).eq(3).all().item<bool>());
  for (int64_t place = 0; place < 20; ++place) {  // Every row is the same text.
    const at::Tensor truth = batch[1].select(1, place).where(chosen.select(1, place), batch[0].select(1, place));
    EXPECT_TRUE(truth.eq(Vocabulary::kFirstOfText + place).all().item<bool>());
    EXPECT_NEAR(chosen.select(1, place).sum().item<double>(), 150, 45);
  }
  // Each bound is about four standard errors. One random token in 20 is the right one.
  EXPECT_NEAR(batch[0].eq(Vocabulary::kMask).sum().item<double>(), 2400, 90);
  EXPECT_NEAR(batch[0].eq(batch[1]).sum().item<double>(), 315, 70);

  EXPECT_TRUE(
      TrainingBatches(fold.train, {.seed = 2, .batch_size = 10}).at(0, 93)[0].equal(batch[0].narrow(0, 930, 10)));
  EXPECT_FALSE(whole.at(1, 0)[1].equal(batch[1]));
  EXPECT_TRUE(EvaluationBatches(fold.validation, 7)
                  .at(0, 2)[0]
                  .equal(EvaluationBatches(fold.validation, 21).at(0, 0)[0].narrow(0, 14, 7)));
}

TEST(SeparateTables, AreMatchedByNameAndNeverTrainedOn) {
  const ScratchFolder folder;
  DataSettings settings{.path = folder.write("train.csv", "a,b,label\n1,10,x\n3,30,y\n1,10,x\n3,30,y\n"),
                        .validation_path = folder.write("val.csv", "Label;B;a\ny;50;4\n"),
                        .test_path = folder.write("test.csv", "a,b,label,note\n0,0,x,hm\n2,20,y,so\n")};
  const Dataset dataset(settings);
  EXPECT_THAT(dataset.description(), HasSubstr("4 to train, 1 to validate, 2 to test"));
  const Fold fold = dataset.fold(0);
  EXPECT_EQ(fold.validation.features[0][0].item<float>(), 2);
  EXPECT_EQ(fold.validation.features[0][1].item<float>(), 3);
  EXPECT_EQ(fold.validation.targets[0].item<int64_t>(), 1);
  EXPECT_EQ(fold.test.features[0][1].item<float>(), -2);

  const auto refusal = [&](const std::string& test) {
    folder.write("test.csv", test);
    return message_of<InputError>([&] { return Dataset(settings); });
  };
  EXPECT_THAT(refusal("a,b\n1,2\n"), HasSubstr(R"(test.csv: it has no column "label")"));
  EXPECT_THAT(refusal("a,b,label\n1,2,\n"), HasSubstr("test.csv: no row has a target"));
  EXPECT_THAT(refusal("a,b,label\n1,2,x\n1,inf,y\n"), HasSubstr("test.csv:3:"));
}

}  // namespace
}  // namespace hfta::tuner
