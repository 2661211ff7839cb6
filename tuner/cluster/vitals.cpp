#include "tuner/cluster/vitals.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

namespace hfta::tuner {

std::shared_ptr<Vitals> map_vitals(int descriptor) {
  const int code = posix_fallocate(descriptor, 0, sizeof(Vitals));
  void* memory =
      code == 0 ? mmap(nullptr, sizeof(Vitals), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  if (memory == MAP_FAILED) {
    throw std::system_error(code != 0 ? code : errno, std::generic_category(), "cannot share memory with a worker");
  }
  return {static_cast<Vitals*>(memory), [](Vitals* vitals) { munmap(vitals, sizeof(Vitals)); }};
}

}  // namespace hfta::tuner
