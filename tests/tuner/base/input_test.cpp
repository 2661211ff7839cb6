#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/bytes.h"
#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/base/text.h"

namespace hfta::tuner {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

template <typename Unit>
std::string wide_bytes(std::basic_string_view<Unit> text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i)
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof unit - 1 - i : i));
  }
  return bytes;
}

std::string refusal(const std::string& bytes) {
  return message_of<InputError>([&] { return decode_text(bytes, "f"); });
}

std::string decoded(const std::string& bytes, const std::string& encoding) {
  return decode_text(bytes, "f", kTextFileLimit, encoding);
}

TEST(Text, Utf8IsReadWithOrWithoutItsMark) {
  const std::string text = "a,é€\n1,😀\n";
  EXPECT_EQ(decode_text(text, "f"), text);
  for (const char* encoding : {"utf-8", "UTF-8", ""}) {
    EXPECT_EQ(decoded(text, encoding), text);
    EXPECT_EQ(decoded("\xef\xbb\xbf" + text, encoding), text);
  }
}

TEST(Text, ANamedEncodingIsDecoded) {
  EXPECT_EQ(decoded("caf\xe9 \x80 \x93x\x94 \x9f", "windows-1252"), "café € “x” Ÿ");
  EXPECT_EQ(decoded("\xa3\xf3\x64\x9f", "windows-1250"), "Łódź");
  EXPECT_EQ(decoded("\x93\x8c\x8b\x9e", "shift_jis"), "東京");
  EXPECT_EQ(decoded("\x1b$BEl5~\x1b(B", "iso-2022-jp"), "東京");
  EXPECT_EQ(decoded("\xf9\xec\xe5\xed", "windows-1255"), "שלום");  // Its converter holds the last letter back.
  EXPECT_EQ(decoded(wide_bytes<char16_t>(u"a,b\n", false), "utf-16le"), "a,b\n");
  EXPECT_EQ(decoded(wide_bytes<char16_t>(u"\uFEFFa,b\n", true), "utf-16be"), "a,b\n");
  std::string long_text;
  for (int i = 0; i < 5000; ++i) long_text += "€";
  EXPECT_EQ(decoded(gzipped(std::string(5000, '\x80')), "cp1252"), long_text);
}

TEST(Text, BytesThatWouldPassForUtf8AreStillDecodedAsNamed) {
  EXPECT_EQ(decoded("é", "windows-1252"), "Ã©");
  EXPECT_EQ(decoded("qg", "utf-16le"), "東");
}

TEST(Text, ASweepStoredWithNoEncodingReadsWindows1252OrWhatAMarkSays) {
  EXPECT_EQ(decoded("caf\xe9 \x80, é \x81.", ""), "café €, é \uFFFD.");
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(decoded(wide_bytes<char16_t>(u"\uFEFFa,é€\r\n1,😀\r\n", big_endian), ""), "a,é€\n1,😀\n");
    EXPECT_EQ(decoded(wide_bytes<char32_t>(U"\uFEFFa,é€\n1,😀\n", big_endian), ""), "a,é€\n1,😀\n");
  }
}

TEST(Text, BytesThatAreNotInTheEncodingAreRefusedWithTheirLine) {
  const auto refusal_in = [](const std::string& encoding, const std::string& bytes) {
    return message_of<InputError>([&] { return decoded(bytes, encoding); });
  };
  // Latin-1, an overlong form, a surrogate, a code point past the last, and a character that is cut short.
  for (const std::string bad : {"\xe9,", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    EXPECT_EQ(refusal("é\r\nb\r" + bad), "f:3: this line is not text in utf-8.\nSave the file as UTF-8.");
    EXPECT_THAT(refusal_in("utf-8", "é\n" + bad), testing::AllOf(HasSubstr("f:2: "), HasSubstr("`encoding`")));
  }
  EXPECT_THAT(refusal_in("windows-1252", "\xe9\n\x81"), HasSubstr("f:2: this line is not text in windows-1252."));
  EXPECT_THAT(refusal_in("utf-8", wide_bytes<char16_t>(u"a,b\n", false)), HasSubstr("f:1: this line is not text"));
  EXPECT_THAT(refusal_in("utf-16le", wide_bytes<char16_t>(u"a\n", false) + "b"), HasSubstr("f:2: "));
}

TEST(Text, OnlyPlainNamesOfEncodingsAreKnown) {
  EXPECT_TRUE(is_known_encoding("latin1"));
  for (const char* name : {"", "klingon", "utf-8//IGNORE"}) EXPECT_FALSE(is_known_encoding(name)) << name;
}

TEST(Text, EveryLineEndingBecomesOneNewline) {
  EXPECT_EQ(decode_text("a\r\nb\rc\nd\r\n\r\ne\r", "f"), "a\nb\nc\nd\n\ne\n");
}

TEST(Text, GzipIsKnownByItsContentsAndMayHaveSeveralMembers) {
  std::string text;
  for (int i = 0; i < 50000; ++i) text += std::to_string(i * 7919) + "\n";
  const ScratchFolder folder;
  EXPECT_EQ(read_text(folder.write("table.csv", gzipped(text) + gzipped("end\r\n"))), text + "end\n");
  EXPECT_EQ(read_text(folder.write("plain.gz", "a,b\n")), "a,b\n");
}

TEST(Text, AnArchiveCutAnywhereIsRefused) {
  const std::string whole = gzipped("x,y\n1,2\n3,4\n5,6\n");
  for (size_t size = 2; size < whole.size(); ++size) {
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("f: the gzip archive is cut short")) << size;
  }
  std::string changed = whole;
  changed[changed.size() - 6] ^= 1;
  EXPECT_THAT(refusal(changed), HasSubstr("damaged"));
}

TEST(Text, AFileOrAPipeOrAnArchivePastItsLimitIsRefused) {
  constexpr SizeLimit kLimit = {100'000, "a test", "Cut it."};
  const ScratchFolder folder;
  const auto refusal_of = [&](const std::filesystem::path& path) {
    return message_of<InputError>([&] { return read_text(path, kLimit); });
  };
  const std::string most(kLimit.bytes, 'a');
  EXPECT_EQ(read_text(folder.write("most", most), kLimit), most);
  EXPECT_EQ(read_text(folder.write("most.gz", gzipped(most)), kLimit), most);
  const auto too_large = testing::EndsWith(": it holds more than 97.7 KiB, which is the most for a test.\nCut it.");
  EXPECT_THAT(refusal_of(folder.write("more", most + "a")), too_large);
  EXPECT_THAT(refusal_of(folder.write("more.gz", gzipped(most) + gzipped("a"))), too_large);
  EXPECT_THAT(refusal_of("/dev/zero"), too_large);
}

TEST(Text, OnlyAVastAndUnlikelyUnpackingIsRefused) {
  constexpr uint64_t kGiB = uint64_t{1} << 30;
  EXPECT_NO_THROW(check_unpacked_size(kGiB, kGiB / 1000, "f"));
  EXPECT_NO_THROW(check_unpacked_size(20 * kGiB, kGiB / 9, "f"));
  EXPECT_THAT(message_of<InputError>([] { check_unpacked_size(kGiB + 1, kGiB / 201, "f"); }),
              HasSubstr("f: it unpacks to more than 1.0 GiB, which is over 200 times its size"));
}

TEST(Text, AnArchiveThatIsCountedBeforeItIsKeptComesOutWhole) {
  const std::string part = std::string(1 << 20, 'a') + "\n";
  const std::string member = gzipped(part);
  std::string archive, text;
  for (int i = 0; i < 40; ++i) {
    archive += member;
    text += part;
  }
  EXPECT_TRUE(gunzip(archive, "f") == text);
}

TEST(Text, BinaryFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(refusal("PK\x03\x04 and so on"), HasSubstr("zip archive. Unpack it"));
  EXPECT_THAT(refusal("SQLite format 3\0..."s), HasSubstr("SQLite database"));
  EXPECT_THAT(refusal("a,b\r1,2\r3,\0004\r"s), HasSubstr("f:3: this line is not text in utf-8: it holds a zero byte."));
}

TEST(Text, MissingFilesAndFoldersAreExplained) {
  const ScratchFolder folder;
  folder.write("wine.csv", "");
  const auto refusal_of = [&](const std::string& name) {
    return message_of<InputError>([&] { return read_text(folder.path() / name); });
  };
  EXPECT_THAT(refusal_of("wien.csv"), HasSubstr("wien.csv: no such file.\nDid you mean \"wine.csv\"?"));
  EXPECT_THAT(refusal_of("data/wine.csv"), HasSubstr("There is no folder"));
  EXPECT_THAT(refusal_of("."), HasSubstr("this is a folder"));
}

TEST(Suggest, FindsSlipsAndNothingElse) {
  const std::vector<std::string> valid = {"lr", "weight_decay", "width", "val_accuracy", "epochs"};
  EXPECT_EQ(nearest_name("weight_decy", valid), "weight_decay");
  EXPECT_EQ(nearest_name("Weight-Decay", valid), "weight_decay");
  EXPECT_EQ(nearest_name("widht", valid), "width");
  EXPECT_EQ(nearest_name("LR", valid), "lr");
  EXPECT_EQ(nearest_name("accuracy", valid), "val_accuracy");
  EXPECT_EQ(nearest_name("banana", valid), std::nullopt);
  EXPECT_EQ(nearest_name("", valid), std::nullopt);
  EXPECT_EQ(did_you_mean("epoch", valid), "Did you mean \"epochs\"? ");
  EXPECT_EQ(list_names(valid, 2), "lr, weight_decay and 3 more");
}

}  // namespace
}  // namespace hfta::tuner
