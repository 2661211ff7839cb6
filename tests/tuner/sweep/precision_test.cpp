#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/sweep/reading.h"
#include "tuner/sweep/changes.h"
#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Precision, TheTopLevelKeyIsShortForTheParameter) {
  EXPECT_EQ(to_json(parse(with_data("lr: 0.1", "precision: bf16"))),
            to_json(parse(with_data("lr: 0.1\nprecision: bf16"))));
  EXPECT_THAT(sample(parse(with_data("lr: 0.1", "precision: [FP16, tf32]", "grid"))),
              ElementsAre(HasSubstr("\"fp16\""), HasSubstr("\"tf32\"")));
}

TEST(Precision, AnOverrideReplacesEitherForm) {
  for (const std::string& file : {with_data("lr: 0.1", "precision: bf16"), with_data("lr: 0.1\nprecision: bf16")}) {
    EXPECT_THAT(sample(parse(file, {"precision=fp16"})), ElementsAre(HasSubstr("\"fp16\"")));
    EXPECT_THAT(sample(parse(file, {"parameters.precision=fp16"})), ElementsAre(HasSubstr("\"fp16\"")));
  }
}

TEST(Precision, MistakesAreRefusedWithTheirPlace) {
  EXPECT_THAT(refusal(with_data("precision: fp16", "precision: bf16")),
              AllOf(HasSubstr("repeated"), HasSubstr("s.yaml:4"), HasSubstr("s.yaml:5")));
  EXPECT_THAT(refusal(with_data("lr: 0.1", "precision: 16")), AllOf(HasSubstr("s.yaml:5"), HasSubstr("bf16")));
  EXPECT_THAT(refusal(with_data("lr: 0.1", "precison: fp16")), HasSubstr("Did you mean \"precision\"?"));
}

TEST(Precision, ASweepThatWasStoredWithoutItIsInFp32) {
  const Sweep file = parse(with_data("lr: 0.1"));
  Sweep older = file;
  ASSERT_EQ(older.defaults.erase("precision"), 1);
  const Sweep stored = sweep_from_json(to_json(older), "x.db");
  EXPECT_EQ(trial_settings(stored, {}).precision, "fp32");
  EXPECT_TRUE(compare(stored, file).fields.empty());
  EXPECT_FALSE(compare(stored, parse(with_data("lr: 0.1", "precision: fp32"))).has(Change::Kind::kConflict));
  EXPECT_TRUE(compare(stored, parse(with_data("lr: 0.1", "precision: bf16"))).has(Change::Kind::kConflict));
}

}  // namespace
}  // namespace hfta::tuner
