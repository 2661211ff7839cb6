#pragma once

#include <functional>
#include <string>
#include <string_view>

// Standard error. Call these from one thread. They never throw: a closed pipe must not stop a sweep.
// Control characters are written out, so the text may hold anything of the user's.
namespace hfta::tuner {

// Prints a line that stays.
void say(std::string_view text);

// Tells how far the sweep is, as often as you like. A terminal gets one line that is written over. A log gets a line
// after five seconds, and then ever fewer, down to one a minute.
void show_status(std::string_view text);
void clear_status();

// Sends all of the above to `listener` instead, or to standard error again if it is empty. An empty status clears it.
using ConsoleListener = std::function<void(std::string_view text, bool is_status)>;
void redirect_console(ConsoleListener listener);

// "4.2 s", "3 min 20 s", "2 h 5 min" or "3 days".
[[nodiscard]] std::string duration_text(double seconds);

}  // namespace hfta::tuner
