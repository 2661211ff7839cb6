#include "tuner/base/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "tuner/base/text_table.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1b[K";
bool status_is_shown = false;
ConsoleListener console_listener;

void put(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void redirect_console(ConsoleListener listener) { console_listener = std::move(listener); }

void say(std::string_view text) {
  const std::string lines = printable_lines(text);
  if (console_listener) return console_listener(lines, false);
  clear_status();
  put(lines + "\n");
}

void show_status(std::string_view text) {
  if (console_listener) return console_listener(printable(text), true);
  static const bool terminal = is_terminal();
  static Clock::duration pause = terminal ? 100ms : 5s;
  static Clock::time_point due = Clock::now() + (terminal ? 0s : pause);
  if (Clock::now() < due) return;
  if (terminal) {
    // A wrapped line cannot be erased.
    put(fmt::format("{}{:.{}}", kEraseLine, printable(text), terminal_columns() - 1));
    status_is_shown = true;
  } else {
    say(text);
    pause = std::min<Clock::duration>(pause * 2, 60s);
  }
  due = Clock::now() + pause;
}

void clear_status() {
  if (console_listener) return console_listener("", true);
  if (status_is_shown) put(kEraseLine);
  status_is_shown = false;
}

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  if (seconds >= 48 * 3600) return fmt::format("{:.0f} days", seconds / (24 * 3600));
  const auto whole = static_cast<long long>(seconds);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

}  // namespace hfta::tuner
