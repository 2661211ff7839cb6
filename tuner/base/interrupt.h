#pragma once

namespace hfta::tuner {

// From now on SIGINT, SIGTERM and SIGHUP only ask the sweep to stop. Another, a second or more later, ends the process
// at once, which is as safe as any kill. A closed pipe or a limit on file size becomes a failed write.
void catch_interrupts();

// For a program that handles signals itself: acts as if this one had arrived or, with 0, as if none had.
void set_interrupt_signal(int number);

// The first of those signals to have arrived, or 0.
[[nodiscard]] int interrupt_signal();

}  // namespace hfta::tuner
