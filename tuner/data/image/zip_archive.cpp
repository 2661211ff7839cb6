#include "tuner/data/image/zip_archive.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <new>
#include <utility>

#include "tuner/base/bytes.h"

namespace hfta::tuner {

bool is_zip(const SharedBytes& file) {
  return file.view.starts_with("PK\x03\x04") || file.view.starts_with("PK\x05\x06");
}

ZipArchive::ZipArchive(SharedBytes file)
    : file_(std::move(file)), source_(zip_source_buffer_create(file_.view.data(), file_.view.size(), 0, nullptr)) {
  if (source_ == nullptr) throw std::bad_alloc();
  archive_.reset(zip_open_from_source(source_, ZIP_RDONLY, nullptr), zip_discard);
  if (archive_) return;
  zip_source_free(source_);
  file_.fail("the zip archive is cut short or damaged.\nCopy or download it again.");
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names(zip_get_num_entries(archive_.get(), 0));
  for (size_t i = 0; i < names.size(); ++i) {
    if (const char* name = zip_get_name(archive_.get(), i, ZIP_FL_ENC_RAW)) names[i] = name;
  }
  return names;
}

SharedBytes ZipArchive::read(uint64_t index) const {
  SharedBytes bytes = {.name = fmt::format("{} ({})", file_.name, names().at(index)), .owner = file_.owner};
  const auto fail = [&](std::string_view cause) {
    bytes.fail(fmt::format("it cannot be unzipped: {}.\nCopy it again, or save it with numpy.savez.", cause));
  };
  zip_stat_t stat{};
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  if (!member || zip_stat_index(archive_.get(), index, 0, &stat) != 0) fail(zip_strerror(archive_.get()));
  const bool is_compressed = stat.comp_method != ZIP_CM_STORE;
  std::string unpacked;
  if (is_compressed) {
    check_unpacked_size(stat.size, std::min<uint64_t>(stat.comp_size, file_.view.size()), bytes.name);
    unpacked.reserve(stat.size);
  }

  // libzip verifies the checksum when it reaches the member's end, so even one that is not copied is read through.
  uint64_t size = 0;
  for (std::string chunk(size_t{1} << 16, '\0'); size <= stat.size;) {
    const zip_int64_t count = zip_fread(member.get(), chunk.data(), chunk.size());
    if (count < 0) fail(zip_file_strerror(member.get()));
    if (count == 0) break;
    size += count;
    if (is_compressed) unpacked.append(chunk, 0, count);
  }
  if (size != stat.size) fail("its size is not the one that the archive lists");
  if (is_compressed) return share_bytes(bytes.name, std::move(unpacked));
  bytes.view = file_.slice(zip_source_tell(source_) - size, size);  // The source stands at the member's end.
  return bytes;
}

}  // namespace hfta::tuner
