#include "tuner/data/image/zip.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "tuner/base/bytes.h"

// The offsets here are those of section 4.3 of PKWARE's APPNOTE.TXT.
namespace hfta::tuner {
namespace {

constexpr std::string_view kLocalHeader = "PK\x03\x04";
constexpr std::string_view kDirectoryEntry = "PK\x01\x02";
constexpr std::string_view kDirectoryEnd = "PK\x05\x06";
constexpr std::string_view kZip64End = "PK\x06\x06";
constexpr std::string_view kZip64Locator = "PK\x06\x07";
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

[[noreturn]] void fail_as_damaged(const SharedBytes& file) {
  file.fail("the zip archive is damaged.\nCopy or download it again.");
}

void expect_record(const SharedBytes& file, uint64_t offset, std::string_view signature) {
  if (offset > file.view.size() || !file.view.substr(offset).starts_with(signature)) fail_as_damaged(file);
}

// A size or an offset that does not fit 32 bits is all ones, and stands in an extra field.
void read_zip64_fields(const SharedBytes& file, uint64_t field, uint64_t end, ZipMember& member) {
  for (; field + 4 <= end; field += 4 + file.little_endian(field + 2, 2)) {
    if (file.little_endian(field, 2) != 1) continue;
    uint64_t place = field + 4;
    for (uint64_t* value : {&member.size, &member.packed_size, &member.offset}) {
      if (*value == UINT32_MAX) *value = file.little_endian(std::exchange(place, place + 8), 8);
    }
  }
}

std::string inflate_member(const SharedBytes& file, std::string_view packed, uint64_t size) {
  if (size / 1032 > packed.size()) fail_as_damaged(file);  // Deflate shrinks nothing further than that.
  check_unpacked_size(size, packed.size(), file.name);
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, &inflateEnd);
  std::string bytes(size, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  int status = Z_OK;
  while (status == Z_OK) {  // zlib takes less than 4 GiB at a time.
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END || stream.total_out != size) fail_as_damaged(file);
  return bytes;
}

}  // namespace

bool is_zip(const SharedBytes& file) {
  return file.view.starts_with(kLocalHeader) || file.view.starts_with(kDirectoryEnd);
}

std::vector<ZipMember> list_zip(const SharedBytes& file) {
  constexpr uint64_t kEndSize = 22;  // A comment of up to 64 KiB may follow it.
  const uint64_t tail = file.view.size() - std::min<uint64_t>(file.view.size(), kEndSize + UINT16_MAX);
  const uint64_t end_in_tail = file.view.substr(tail).rfind(kDirectoryEnd);
  if (end_in_tail == std::string_view::npos || tail + end_in_tail + kEndSize > file.view.size()) {
    file.fail_as_cut_short();
  }
  const uint64_t end = tail + end_in_tail;
  uint64_t count = file.little_endian(end + 10, 2);
  uint64_t entry = file.little_endian(end + 16, 4);
  if (end >= 20 && file.slice(end - 20, 4) == kZip64Locator) {
    const uint64_t end64 = file.little_endian(end - 12, 8);
    expect_record(file, end64, kZip64End);
    count = file.little_endian(end64 + 32, 8);
    entry = file.little_endian(end64 + 48, 8);
  }

  std::vector<ZipMember> members;
  while (members.size() < count) {
    expect_record(file, entry, kDirectoryEntry);
    const auto field = [&](uint64_t offset, uint64_t bytes) { return file.little_endian(entry + offset, bytes); };
    ZipMember member = {.name = std::string(file.slice(entry + 46, field(28, 2))),
                        .encrypted = (field(8, 2) & 1) != 0,
                        .method = field(10, 2),
                        .crc32 = field(16, 4),
                        .size = field(24, 4),
                        .packed_size = field(20, 4),
                        .offset = field(42, 4)};
    const uint64_t extra = entry + 46 + member.name.size();
    read_zip64_fields(file, extra, extra + field(30, 2), member);
    entry = extra + field(30, 2) + field(32, 2);
    members.push_back(std::move(member));
  }
  return members;
}

SharedBytes unzip(const SharedBytes& file, const ZipMember& member) {
  SharedBytes bytes = {.name = fmt::format("{} ({})", file.name, member.name), .owner = file.owner};
  if (member.encrypted || (member.method != kStored && member.method != kDeflated)) {
    bytes.fail("it is encrypted, or compressed in a way that NumPy does not write.\nSave it with numpy.savez.");
  }
  expect_record(file, member.offset, kLocalHeader);
  const std::string_view name = file.slice(member.offset + 30, file.little_endian(member.offset + 26, 2));
  if (name != member.name) fail_as_damaged(file);
  const uint64_t start = member.offset + 30 + name.size() + file.little_endian(member.offset + 28, 2);
  bytes.view = file.slice(start, member.packed_size);
  if (member.method == kDeflated) bytes = share_bytes(bytes.name, inflate_member(file, bytes.view, member.size));
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.view.data()), bytes.view.size()) != member.crc32) {
    fail_as_damaged(file);
  }
  return bytes;
}

}  // namespace hfta::tuner
