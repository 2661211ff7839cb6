#include "tuner/base/numbers.h"

#include <gtest/gtest.h>

namespace hfta::tuner {
namespace {

TEST(ByteCount, ReadsTheUsualSpellings) {
  for (const char* text : {"4GiB", "4 GiB", "4gib", "4G", "4g", "4Gi", "4096MiB", "4.0GiB", "4294967296B"}) {
    EXPECT_EQ(byte_count(text), int64_t{4} << 30) << text;
  }
  EXPECT_EQ(byte_count("1.5GB"), 1'500'000'000);
  EXPECT_EQ(byte_count(".5T"), int64_t{1} << 39);
  EXPECT_EQ(byte_count("010k"), 10'240);
}

TEST(ByteCount, RefusesWhatCouldBeMisread) {
  for (const char* text :
       {"", "4", "4096", "GiB", "0G", "-1G", "4GiBs", "1,5G", "1 024M", "nanG", "infG", "50%", "99999999999T"}) {
    EXPECT_EQ(byte_count(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace hfta::tuner
