#include <gtest/gtest.h>

#include "tests/fuzz/targets.h"
#include "tuner/base/bytes.h"

namespace hfta::fuzz {
namespace {

namespace fs = std::filesystem;

const fs::path kInputs = HFTA_SOURCE_DIR "/tests/fuzz/inputs";

// An input whose name starts with "bad-" must be refused, and any other accepted.
TEST(Fuzz, EveryKeptInputIsAcceptedOrRefusedAsItsNameSays) {
  for (const auto& [name, target] : targets()) {
    ASSERT_FALSE(fs::is_empty(kInputs / name)) << name;
    for (const fs::path& input : fs::directory_iterator(kInputs / name)) {
      SCOPED_TRACE(input.string());
      const bool is_good = !input.filename().string().starts_with("bad-");
      EXPECT_NO_THROW(EXPECT_EQ(accepts(target, tuner::read_bytes(input)), is_good));
    }
  }
}

TEST(Fuzz, EveryFolderOfInputsHasItsTarget) {
  for (const fs::path& folder : fs::directory_iterator(kInputs)) {
    EXPECT_TRUE(targets().contains(folder.filename().string())) << folder;
  }
}

TEST(Fuzz, ABrokenPromiseIsNoRefusal) {
  EXPECT_THROW(accepts([](const std::string&) { require(false, "x"); }, ""), std::logic_error);
}

}  // namespace
}  // namespace hfta::fuzz
