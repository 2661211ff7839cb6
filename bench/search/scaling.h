#pragma once

namespace hfta::bench {

// Prints a table of the time that the scheduler takes over whole sweeps of 10,000 and 100,000 trials.
void print_scaling();

}  // namespace hfta::bench
