#include "tuner/data/image/image.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/tuner/base/scratch_folder.h"
#include "tests/tuner/data/image/encoders.h"
#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

MATCHER_P(IsWithin, most, "") { return std::abs(std::get<0>(arg) - std::get<1>(arg)) <= most; }

class ImageFile : public testing::Test {
 protected:
  at::Tensor decoded(const std::string& bytes, int64_t side = 0) {
    return Image(folder_.write("image", bytes)).decode(side);
  }

  std::vector<int> samples_of(const std::string& bytes, int64_t side = 0) {
    const at::Tensor samples = decoded(bytes, side).to(at::kInt).contiguous();
    return {samples.data_ptr<int>(), samples.data_ptr<int>() + samples.numel()};
  }

  std::string refusal_of(const std::string& bytes) {
    return message_of<InputError>([&] { return decoded(bytes); });
  }

  static std::vector<int> noise(size_t count) {
    std::mt19937 random(count);
    std::vector<int> samples(count);
    for (int& sample : samples) sample = random() % 256;
    return samples;
  }

  // Another entry comes before the orientation.
  static std::string exif_of(char orientation, bool is_big_endian) {
    std::string tiff = is_big_endian
                           ? std::string("MM\0*\0\0\0\x08\0\2\1\0\0\3\0\0\0\1\0\7\0\0\1\x12\0\3\0\0\0\1\0?\0\0", 34)
                           : std::string("II*\0\x08\0\0\0\2\0\0\1\3\0\1\0\0\0\7\0\0\0\x12\1\3\0\1\0\0\0?\0\0\0", 34);
    tiff[tiff.find('?')] = orientation;
    return tiff;
  }

  ScratchFolder folder_;
};

TEST_F(ImageFile, APngGivesItsSamplesInterlacedOrNot) {
  for (const auto& [type, colours] : {std::pair{PNG_COLOR_TYPE_GRAY, 1}, {PNG_COLOR_TYPE_RGB, 3}}) {
    for (const int bits : {8, 16}) {
      for (const bool is_interlaced : {false, true}) {
        PngImage png{9, 11, noise(99L * colours), type, bits, is_interlaced};
        for (int& sample : png.samples) sample = bits == 16 ? sample * 251 + 3 : sample;
        EXPECT_THAT(decoded(png.bytes()).sizes(), ElementsAre(9, 11, colours));
        EXPECT_EQ(samples_of(png.bytes()), png.samples);
      }
    }
  }
}

TEST_F(ImageFile, FewBitsAndPalettesAreExpanded) {
  EXPECT_THAT(samples_of(PngImage{1, 3, {1, 0, 1}, PNG_COLOR_TYPE_GRAY, 1}.bytes()), ElementsAre(255, 0, 255));
  EXPECT_THAT(samples_of(PngImage{1, 3, {1, 2, 3}, PNG_COLOR_TYPE_GRAY, 2}.bytes()), ElementsAre(85, 170, 255));
  PngImage png{1, 2, {1, 0}, PNG_COLOR_TYPE_PALETTE, 4, false, {{1, 2, 3}, {4, 5, 6}}};
  EXPECT_THAT(samples_of(png.bytes()), ElementsAre(4, 5, 6, 1, 2, 3));
  png.palette_alpha = {0};
  EXPECT_THAT(samples_of(png.bytes()), ElementsAre(4, 5, 6, 255, 255, 255));
}

TEST_F(ImageFile, WhatIsTransparentIsLaidOnWhite) {
  EXPECT_THAT(samples_of(PngImage{1, 3, {9, 255, 9, 0, 55, 51}, PNG_COLOR_TYPE_GRAY_ALPHA}.bytes()),
              ElementsAre(9, 255, 215));
  EXPECT_THAT(samples_of(PngImage{1, 1, {0, 5, 255, 51}, PNG_COLOR_TYPE_RGBA}.bytes()), ElementsAre(204, 205, 255));
  EXPECT_THAT(samples_of(PngImage{1, 2, {1, 65535, 535, 13107}, PNG_COLOR_TYPE_GRAY_ALPHA, 16}.bytes()),
              ElementsAre(1, 52535));
}

TEST_F(ImageFile, AJpegGivesItsSamplesProgressiveOrNot) {
  for (const bool is_progressive : {false, true}) {
    for (const JpegImage& jpeg : {JpegImage{9, 11, noise(99), JCS_GRAYSCALE, JCS_GRAYSCALE, is_progressive},
                                  JpegImage{9, 11, noise(297), JCS_RGB, JCS_YCbCr, is_progressive},
                                  JpegImage{9, 11, noise(297), JCS_RGB, JCS_RGB, is_progressive}}) {
      EXPECT_THAT(samples_of(jpeg.bytes()), Pointwise(IsWithin(3), jpeg.samples));
    }
  }
}

TEST_F(ImageFile, InksBecomeLight) {
  for (const J_COLOR_SPACE stored : {JCS_CMYK, JCS_YCCK}) {
    // Pure cyan, and then half magenta under a fifth of black. The file has each the other way round.
    const JpegImage jpeg{1, 2, {0, 255, 255, 255, 255, 128, 255, 204}, JCS_CMYK, stored};
    EXPECT_THAT(samples_of(jpeg.bytes()), Pointwise(IsWithin(3), std::vector{0, 255, 255, 204, 102, 204}));
  }
}

TEST_F(ImageFile, ItIsTurnedAsItsExifDataSays) {
  const std::vector<int> stored = {10, 20, 30, 40, 50, 60};
  const std::vector<std::vector<int>> shown = {stored,
                                               {30, 20, 10, 60, 50, 40},
                                               {60, 50, 40, 30, 20, 10},
                                               {40, 50, 60, 10, 20, 30},
                                               {10, 40, 20, 50, 30, 60},
                                               {40, 10, 50, 20, 60, 30},
                                               {60, 30, 50, 20, 40, 10},
                                               {30, 60, 20, 50, 10, 40}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string png =
        PngImage{.height = 2, .width = 3, .samples = stored, .exif = exif_of(orientation, true)}.bytes();
    const JpegImage jpeg{.height = 2, .width = 3, .samples = stored, .exif = exif_of(orientation, false)};
    EXPECT_EQ(samples_of(png), shown[orientation - 1]);
    EXPECT_THAT(samples_of(jpeg.bytes()), Pointwise(IsWithin(1), shown[orientation - 1]));
    EXPECT_EQ(Image(folder_.write("a", png)).layout().height, orientation > 4 ? 3 : 2);
  }
  for (const std::string& damaged : {exif_of(9, true), exif_of(6, true).substr(0, 25), std::string("MM")}) {
    EXPECT_THAT(samples_of(JpegImage{.height = 2, .width = 3, .samples = stored, .exif = damaged}.bytes()),
                Pointwise(IsWithin(1), stored));
  }
}

TEST_F(ImageFile, ResizingAveragesNeighboursOnEachAxis) {
  for (const int bits : {8, 16}) {
    PngImage png{16, 8, {}, PNG_COLOR_TYPE_RGBA, bits};
    for (int at = 0; at < 16 * 8; ++at)
      png.samples.insert(png.samples.end(), {at / 8 * 10, at % 8 * 10, 7, (1 << bits) - 1});
    const at::Tensor pixel = decoded(png.bytes(), 4)[1][2].to(at::kFloat);
    // Its centre lies at line 5.5 and column 4.5 of the file.
    EXPECT_NEAR(pixel[0].item<float>(), 55, 1e-3);
    EXPECT_NEAR(pixel[1].item<float>(), 45, 1e-3);
    EXPECT_NEAR(pixel[2].item<float>(), 7, 1e-3);
  }
}

TEST_F(ImageFile, OneThatIsCutAnywhereIsRefusedOrLacksNoPixel) {
  for (const std::string& whole : {PngImage{9, 11, noise(99)}.bytes(), JpegImage{9, 11, noise(99)}.bytes(),
                                   JpegImage{9, 11, noise(99), JCS_GRAYSCALE, JCS_GRAYSCALE, true}.bytes()}) {
    const std::vector<int> samples = samples_of(whole);
    for (size_t size = 4; size < whole.size(); ++size) {
      const std::string refusal = refusal_of(whole.substr(0, size));
      if (refusal.find("image: it is cut short") != std::string::npos) continue;
      ASSERT_EQ(samples_of(whole.substr(0, size)), samples) << size;
    }
  }
}

TEST_F(ImageFile, DamageIsNamedAndQuirksAreNot) {
  std::string png = PngImage{9, 11, noise(99)}.bytes();
  ++png[png.find("IDAT") + 50];
  EXPECT_THAT(refusal_of(png), HasSubstr("image: this PNG image is damaged"));
  const std::string jpeg = JpegImage{9, 11, noise(99)}.bytes();
  EXPECT_THAT(refusal_of(jpeg.substr(0, jpeg.size() - 60) + "\xff\xd9"),
              HasSubstr("image: this JPEG image is damaged"));
  EXPECT_THAT(refusal_of(std::string("RIFF\1\0\0\0WEBPVP8 ", 16)), HasSubstr("it is a WebP image"));
  EXPECT_THAT(refusal_of(""), HasSubstr("the file is empty"));
  EXPECT_EQ(samples_of(std::string(jpeg).insert(jpeg.find("\xff\xdb"), "stray") + "trailer"), samples_of(jpeg));
}

TEST_F(ImageFile, AChangedByteIsReadOrRefused) {
  for (const std::string& whole : {PngImage{3, 5, noise(60), PNG_COLOR_TYPE_RGBA, 8, true}.bytes(),
                                   JpegImage{3, 5, noise(45), JCS_RGB, JCS_YCbCr, true, exif_of(6, true)}.bytes()}) {
    for (size_t at = 0; at < whole.size(); ++at) {
      std::string changed = whole;
      changed[at] ^= 1 << at % 8;
      EXPECT_NO_THROW(refusal_of(changed)) << at;
    }
  }
}

TEST_F(ImageFile, AHugeSizeIsRefusedFromTheHeader) {
  std::string png = PngImage{1, 1, {0}}.bytes();
  png.replace(16, 8, std::string("\0\0\xea\x60\0\0\xea\x60", 8));
  const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17);
  for (int i = 0; i < 4; ++i) png[29 + i] = static_cast<char>(checksum >> (24 - 8 * i));
  std::string jpeg = JpegImage{1, 1, {0}, JCS_GRAYSCALE, JCS_GRAYSCALE, true}.bytes();
  jpeg.replace(jpeg.find("\xff\xc2") + 5, 4, "\xea\x60\xea\x60");
  for (const std::string& bytes : {png, jpeg}) {
    EXPECT_THAT(message_of<InputError>([&] { return Image(folder_.write("huge", bytes)).layout(); }),
                HasSubstr("huge: its header gives 60000x60000 pixels"));
  }
}

}  // namespace
}  // namespace hfta::tuner
