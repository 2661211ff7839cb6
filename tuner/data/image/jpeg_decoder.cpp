#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>
#include <vector>

#include "tuner/data/image/decoder.h"

// clang-format off: each needs what comes before it.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace hfta::tuner {
namespace {

// After these warnings, libjpeg makes pixels up. The others are about quirks of cameras and editors.
constexpr std::array kDataLossWarnings = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC};

class JpegDecoder : public Decoder {
 public:
  explicit JpegDecoder(const SharedBytes& file) : file_(file) {
    jpeg_.client_data = this;
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = [](j_common_ptr jpeg, int /*level*/) {
      if (std::ranges::count(kDataLossWarnings, jpeg->err->msg_code) > 0) on_error(jpeg);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  void read_header() {
    catch_errors([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file_.view.data()), file_.view.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
    });
    if (jpeg_.out_color_space == JCS_UNKNOWN) {
      file_.fail("this JPEG image is neither grey, RGB nor CMYK.\nConvert it, or remove it.");
    }
  }

  [[nodiscard]] PixelLayout layout() const override {
    return {.height = jpeg_.image_height, .width = jpeg_.image_width, .has_colour = jpeg_.num_components > 1};
  }

  [[nodiscard]] std::string_view exif() const override {
    constexpr std::string_view kStart("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view bytes(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (bytes.starts_with(kStart)) return bytes.substr(kStart.size());
    }
    return {};
  }

  void decode(void* pixels) override {
    const PixelLayout shape = layout();
    std::vector<JSAMPLE> inks(jpeg_.out_color_space == JCS_CMYK ? 4 * shape.width : 0);
    catch_errors([&] {
      jpeg_start_decompress(&jpeg_);
      for (int64_t y = 0; y < shape.height; ++y) {
        JSAMPLE* line = static_cast<JSAMPLE*>(pixels) + y * shape.width * shape.channels();
        JSAMPLE* decoded = inks.empty() ? line : inks.data();
        jpeg_read_scanlines(&jpeg_, &decoded, 1);
        // CMYK files store inverted values, by Adobe's convention: 255 is no ink.
        for (size_t x = 0; x < inks.size() / 4; ++x) {
          for (size_t c = 0; c < 3; ++c) line[3 * x + c] = (inks[4 * x + c] * inks[4 * x + 3] + 127) / 255;
        }
      }
    });
  }

 private:
  // libjpeg jumps out of `calls` at an error, so they may hold nothing that has a destructor.
  template <typename Calls>
  void catch_errors(const Calls& calls) {
    if (setjmp(jump_buffer_) == 0) return calls();
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (errors_.msg_code == JWRN_JPEG_EOF) file_.fail_as_cut_short();
    std::array<char, JMSG_LENGTH_MAX> error{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), error.data());
    file_.fail(fmt::format("this JPEG image is damaged, or of a rare kind: {}.\nCopy or convert it, or remove it.",
                           error.data()));
  }

  static void on_error(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->jump_buffer_, 1);
  }

  const SharedBytes& file_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf jump_buffer_{};
};

}  // namespace

bool is_jpeg(const SharedBytes& file) { return file.view.starts_with("\xff\xd8\xff"); }

std::unique_ptr<Decoder> open_jpeg(const SharedBytes& file) {
  auto decoder = std::make_unique<JpegDecoder>(file);
  decoder->read_header();
  return decoder;
}

}  // namespace hfta::tuner
