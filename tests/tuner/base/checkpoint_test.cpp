#include <ATen/ops/arange.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "tests/refused_call.h"
#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/durable_files.h"
#include "tuner/base/safetensors.h"

namespace hfta::tuner {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TensorFile small_file() {
  return {.tensors = {{"flags", at::arange(3, at::kLong).gt(0)}, {"w", at::arange(6, at::kFloat).view({2, 3}).t()}},
          .metadata = {{"note", "é \"x\""}}};
}

std::string bytes_of(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.contiguous();
  return {static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()};
}

void expect_same(const TensorFile& got, const TensorFile& want) {
  EXPECT_EQ(got.metadata, want.metadata);
  ASSERT_EQ(got.tensors.size(), want.tensors.size());
  for (const auto& [name, tensor] : want.tensors) {
    EXPECT_EQ(got.tensors.at(name).scalar_type(), tensor.scalar_type()) << name;
    EXPECT_EQ(got.tensors.at(name).sizes().vec(), tensor.sizes().vec()) << name;
    EXPECT_EQ(bytes_of(got.tensors.at(name)), bytes_of(tensor)) << name;
  }
}

TEST(Safetensors, EveryTypeAndShapeComesBackBitForBit) {
  TensorFile file = small_file();
  for (const auto type :
       {at::kDouble, at::kHalf, at::kBFloat16, at::kLong, at::kInt, at::kShort, at::kChar, at::kByte}) {
    file.tensors[c10::toString(type)] = at::arange(7, at::kLong).to(type);
  }
  file.tensors["scalar"] = at::arange(5, at::kLong).sum();
  file.tensors["empty"] = at::arange(0, at::kFloat).view({0, 4});
  file.tensors["not finite"] = at::arange(-1, 2, at::kFloat).div(0.0);
  file.tensors["with gradient"] = at::arange(2, at::kFloat).requires_grad_();
  const ScratchFolder folder;
  write_durably(folder.path() / "a", to_safetensors(file));
  expect_same(read_safetensors(folder.path() / "a"), file);
}

TEST(Safetensors, TheBytesFollowThePublishedFormat) {
  const std::string bytes = to_safetensors(small_file());
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), 8);
  EXPECT_EQ(length % 8, 0U);
  const auto header = nlohmann::json::parse(bytes.substr(8, length));
  EXPECT_EQ(header.at("w").dump(), R"({"data_offsets":[0,24],"dtype":"F32","shape":[3,2]})");
  EXPECT_EQ(header.at("flags").dump(), R"({"data_offsets":[24,27],"dtype":"BOOL","shape":[3]})");
  EXPECT_EQ(header.at("__metadata__").at("hfta_version"), "1");
  const std::array<float, 6> transposed = {0, 3, 1, 4, 2, 5};
  EXPECT_EQ(bytes.substr(8 + length),
            std::string(reinterpret_cast<const char*>(transposed.data()), 24) + std::string("\0\1\1", 3));
}

TEST(Safetensors, NoCutOrChangedBitGoesUnnoticed) {
  const std::string whole = to_safetensors(small_file());
  const ScratchFolder folder;
  const auto refusal = [&](const std::string& bytes) {
    std::filesystem::remove(folder.path() / "c.safetensors");
    return message_of<CheckpointError>([&] { return read_safetensors(folder.write("c.safetensors", bytes)); });
  };
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THAT(refusal(whole.substr(0, at)), HasSubstr("c.safetensors: this checkpoint is damaged: it is cut short"));
    for (const int bit : {1, 4, 128}) {
      std::string changed = whole;
      changed[at] = static_cast<char>(changed[at] ^ bit);
      EXPECT_THAT(refusal(changed), HasSubstr("c.safetensors: this checkpoint")) << "byte " << at;
    }
  }
}

TEST(Safetensors, TensorsThatShareBytesCannotMultiplyAFilesSize) {
  const std::string tensor = R"({"dtype": "U8", "shape": [1000], "data_offsets": [0, 1000]})";
  const std::string header = R"({"__metadata__": {"hfta_version": "1"}, "a": )" + tensor + R"(, "b": )" + tensor + "}";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  const ScratchFolder folder;
  const std::filesystem::path file = folder.write("c", length + header + std::string(1000, 'x'));
  EXPECT_THAT(message_of<CheckpointError>([&] { return read_safetensors(file); }), HasSubstr("its tensors overlap"));
}

TEST(Safetensors, ANewerOrMissingFileIsExplained) {
  const ScratchFolder folder;
  const auto refusal = [&] {
    return message_of<CheckpointError>([&] { return read_safetensors(folder.path() / "a"); });
  };
  EXPECT_THAT(refusal(), HasSubstr("must be moved together"));
  std::string bytes = to_safetensors(small_file());
  bytes[bytes.find("hfta_version") + 15] = '2';
  folder.write("a", bytes);
  EXPECT_THAT(refusal(), AllOf(HasSubstr("format version \"2\""), HasSubstr("reads version 1")));
}

TEST(DurableFiles, NothingChangesUntilTheCommit) {
  const ScratchFolder folder;
  folder.write("a", "old");
  DurableFiles files;
  files.add(folder.path() / "a", "first");
  files.add(folder.path() / "a", "new");
  files.add(folder.path() / "b", "other");
  EXPECT_EQ(folder.read("a"), "old");
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    EXPECT_EQ(is_temporary_file(entry.path()), entry.path().filename() != "a");
  }
  files.commit();
  EXPECT_EQ(folder.read("a") + folder.read("b"), "newother");
  EXPECT_EQ(folder.count(), 2);
}

TEST(DurableFiles, AFileKeepsItsModeAndANewOneIsAsPrivateAsItsModel) {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  for (const auto mode : {fs::perms{0666}, fs::perms{0444}, fs::perms{0600}}) {
    write_durably(folder.path() / "a", "old");
    fs::permissions(folder.path() / "a", mode);
    write_durably(folder.path() / "a", "new", folder.path());
    EXPECT_EQ(fs::status(folder.path() / "a").permissions(), mode);
  }
  write_durably(folder.path() / "b", "new", folder.path() / "a");
  EXPECT_EQ(fs::status(folder.path() / "b").permissions(), fs::perms{0600});
}

TEST(DurableFiles, AQuotaThatShowsOnlyAtCloseLeavesTheOldFile) {
  const ScratchFolder folder;
  folder.write("a", "old");
  const auto report = [](const std::function<void()>& write) {
    refuse_system_call(SYS_close, EDQUOT);
    std::fputs(message_of<std::runtime_error>(write).c_str(), stderr);
    _exit(0);
  };
  EXPECT_EXIT(report([&] { write_durably(folder.path() / "a", "new"); }), testing::ExitedWithCode(0), "/a: .*quota");
  EXPECT_EXIT(report(finish_standard_output), testing::ExitedWithCode(0), "standard output: .*quota");
  EXPECT_EQ(folder.read("a"), "old");
  EXPECT_EQ(folder.count(), 1);
}

TEST(DurableFiles, AFullDiskLeavesTheLastFilesAndNoLitter) {
  const ScratchFolder folder;
  write_durably(folder.path() / "a", to_safetensors(small_file()));

  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{.rlim_cur = 1000, .rlim_max = limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = message_of<std::runtime_error>([&] {
    DurableFiles files;
    files.add(folder.path() / "b", "fits");
    files.add(folder.path() / "a", std::string(5000, 'x'));
  });
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(message, AllOf(HasSubstr("/a: cannot write it"), HasSubstr("The disk is full")));
  EXPECT_EQ(folder.count(), 1);
  expect_same(read_safetensors(folder.path() / "a"), small_file());
}

}  // namespace
}  // namespace hfta::tuner
