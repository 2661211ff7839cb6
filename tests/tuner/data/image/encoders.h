#pragma once

#include <png.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// It needs <cstdio> before it.
#include <jpeglib.h>

// The bytes of image files. Samples are [height, width, channels], as the file holds them.
namespace hfta::tuner {

struct PngImage {
  uint32_t height = 1, width = 1;
  std::vector<int> samples;
  int type = PNG_COLOR_TYPE_GRAY;
  int bits = 8;
  bool is_interlaced = false;
  std::vector<png_color> palette;
  std::vector<png_byte> palette_alpha;
  std::string exif;

  [[nodiscard]] std::string bytes() {
    std::vector<png_byte> data;
    for (const int sample : samples) {
      if (bits == 16) data.push_back(sample >> 8);
      data.push_back(sample & 0xff);
    }
    std::vector<png_bytep> lines;
    for (size_t y = 0; y < height; ++y) lines.push_back(&data[y * data.size() / height]);

    std::string file;
    const auto append = [](png_structp png, png_bytep more, size_t count) {
      static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(more), count);
    };
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, append, [](png_structp) {});
    png_set_IHDR(png, info, width, height, bits, type, is_interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
    if (!palette.empty()) png_set_PLTE(png, info, palette.data(), std::ssize(palette));
    if (!palette_alpha.empty()) png_set_tRNS(png, info, palette_alpha.data(), std::ssize(palette_alpha), nullptr);
    if (!exif.empty()) png_set_eXIf_1(png, info, exif.size(), reinterpret_cast<png_bytep>(exif.data()));
    png_set_rows(png, info, lines.data());
    png_write_png(png, info, PNG_TRANSFORM_PACKING, nullptr);
    png_destroy_write_struct(&png, &info);
    return file;
  }
};

// At the highest quality, with no subsampling.
struct JpegImage {
  uint32_t height = 1, width = 1;
  std::vector<int> samples;
  J_COLOR_SPACE given = JCS_GRAYSCALE, stored = JCS_GRAYSCALE;
  bool is_progressive = false;
  std::string exif;

  [[nodiscard]] std::string bytes() const {
    jpeg_compress_struct jpeg{};
    jpeg_error_mgr errors{};
    jpeg.err = jpeg_std_error(&errors);
    jpeg_create_compress(&jpeg);
    unsigned char* start = nullptr;
    unsigned long size = 0;
    jpeg_mem_dest(&jpeg, &start, &size);
    jpeg.image_height = height;
    jpeg.image_width = width;
    jpeg.input_components = samples.size() / height / width;
    jpeg.in_color_space = given;
    jpeg_set_defaults(&jpeg);
    jpeg_set_colorspace(&jpeg, stored);
    jpeg_set_quality(&jpeg, 100, TRUE);
    for (int c = 0; c < jpeg.num_components; ++c) jpeg.comp_info[c].h_samp_factor = jpeg.comp_info[c].v_samp_factor = 1;
    if (is_progressive) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    const std::string marker = std::string("Exif\0\0", 6) + exif;
    if (!exif.empty())
      jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
    std::vector<JSAMPLE> data(samples.begin(), samples.end());
    for (size_t y = 0; y < height; ++y) {
      JSAMPLE* line = &data[y * data.size() / height];
      jpeg_write_scanlines(&jpeg, &line, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    const std::string file(reinterpret_cast<char*>(start), size);
    std::free(start);
    return file;
  }
};

}  // namespace hfta::tuner
