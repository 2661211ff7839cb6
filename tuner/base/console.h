#pragma once

#include <functional>
#include <string>
#include <string_view>

// Messages on standard error. Call these from one thread. They never throw: a closed pipe must not stop a sweep.
// Control characters are escaped, so the text may hold any user input.
namespace hfta::tuner {

// Prints a line that stays.
void say(std::string_view text);

// Shows progress, and may be called at any rate. A terminal gets one line that is overwritten. A log gets a line after
// five seconds, and then at growing intervals of up to a minute.
void show_status(std::string_view text);
void clear_status();

// Sends all of the above to `listener` instead, or to standard error again if it is empty. An empty status clears it.
using ConsoleListener = std::function<void(std::string_view text, bool is_status)>;
void redirect_console(ConsoleListener listener);

// "4.2 s", "3 min 20 s", "2 h 5 min" or "3 days".
[[nodiscard]] std::string duration_text(double seconds);

}  // namespace hfta::tuner
