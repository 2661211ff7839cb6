#include "tuner/cluster/heartbeat.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

namespace hfta::tuner {

std::shared_ptr<Heartbeat> map_heartbeat(int descriptor) {
  const int code = posix_fallocate(descriptor, 0, sizeof(Heartbeat));
  void* memory =
      code == 0 ? mmap(nullptr, sizeof(Heartbeat), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  if (memory == MAP_FAILED) {
    throw std::system_error(code != 0 ? code : errno, std::generic_category(), "cannot share memory with a worker");
  }
  return {static_cast<Heartbeat*>(memory), [](Heartbeat* heartbeat) { munmap(heartbeat, sizeof(Heartbeat)); }};
}

}  // namespace hfta::tuner
