// The program of `./dev fuzz`. libFuzzer owns the flags, so HFTA_FUZZ_TARGET in the environment names the target.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const kName = std::getenv("HFTA_FUZZ_TARGET");
  static const hfta::fuzz::Target kTarget = hfta::fuzz::targets().at(kName == nullptr ? "" : kName);
  hfta::fuzz::accepts(kTarget, std::string(data, data + size));
  return 0;
}
