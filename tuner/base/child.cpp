#include "tuner/base/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace hfta::tuner {
namespace {

[[noreturn]] void cannot_run(const std::string& program, int code) {
  throw std::runtime_error(fmt::format("{} cannot be run: {}.", program, std::generic_category().message(code)));
}

// Between fork and exec, where nothing may allocate. Writes errno to `failure` if it fails.
[[noreturn]] void exec_child(char* const* words, char* const* environment, const Child::Options& options, pid_t parent,
                             int failure) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  if (!options.gets_terminal_signals) setpgid(0, 0);
  if (options.out >= 0) dup2(options.out, STDOUT_FILENO);
  if (options.err >= 0) dup2(options.err, STDERR_FILENO);
  if (options.kept >= 0) fcntl(options.kept, F_SETFD, 0);
  execvpe(words[0], words, environment);
  const int code = errno;
  _exit(write(failure, &code, sizeof code) > 0 ? 127 : 126);
}

}  // namespace

AnonymousFile::AnonymousFile() {
  if (std::FILE* file = std::tmpfile()) {
    descriptor_ = fcntl(fileno(file), F_DUPFD_CLOEXEC, 3);
    std::fclose(file);
  }
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make a temporary file");
}

AnonymousFile::~AnonymousFile() { close(descriptor_); }

std::string AnonymousFile::contents() const {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = pread(descriptor_, buffer.data(), buffer.size(), std::ssize(text))) > 0;) {
    text.append(buffer.data(), size);
  }
  return text;
}

void AnonymousFile::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t size = write(descriptor_, bytes.data(), bytes.size());
    if (size < 0) throw std::system_error(errno, std::generic_category(), "cannot write a temporary file");
    bytes.remove_prefix(size);
  }
}

Child::Child(const std::vector<std::string>& words, const Options& options) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!options.hides || !options.hides(*entry)) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  std::array<int, 2> failure{};
  if (pipe2(failure.data(), O_CLOEXEC) != 0) cannot_run(words[0], errno);
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ == 0) exec_child(arguments.data(), environment.data(), options, parent, failure[1]);
  int code = id_ < 0 ? errno : 0;
  close(failure[1]);
  while (read(failure[0], &code, sizeof code) < 0 && errno == EINTR) {
  }
  close(failure[0]);
  if (code == 0) return;
  if (id_ > 0) waitpid(id_, nullptr, 0);
  cannot_run(words[0], code);
}

Child::~Child() {
  kill();
  wait_until([this] { return has_ended(); }, 5);
}

bool Child::has_ended() {
  if (status_) return true;
  int status = 0;  // It stays so in a program that ignores SIGCHLD, where the system keeps none.
  if (waitpid(id_, &status, WNOHANG) != 0) status_ = status;
  return status_.has_value();
}

void Child::kill() const {
  if (!status_) ::kill(id_, SIGKILL);
}

std::string Child::ending() const {
  const int status = status_.value();
  if (WIFEXITED(status)) return fmt::format("ended with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

bool wait_until(const std::function<bool()>& condition, double seconds) {
  constexpr std::chrono::milliseconds kInterval(2);
  for (std::chrono::milliseconds waited(0); !condition(); waited += kInterval) {
    if (waited >= std::chrono::duration<double>(seconds)) return false;
    std::this_thread::sleep_for(kInterval);
  }
  return true;
}

}  // namespace hfta::tuner
