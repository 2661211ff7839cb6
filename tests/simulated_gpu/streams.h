#pragma once

#include <c10/core/Stream.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

// The devices' queues of work. Nothing runs until the host waits for it, and then only what that wait depends on. So
// work on a stream that nobody joins comes late, or never. Work that throws is a failed assertion in a kernel: from
// then on, every launch and wait in the process fails.
namespace hfta::simulated {

inline constexpr c10::DeviceIndex kDevices = 2;

// Every function of the simulation holds it.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

using Work = std::function<void()>;

struct Queue;
// The end of what a stream had been given at some moment.
struct Mark {
  std::shared_ptr<Queue> queue;
  int64_t position = 0;
};

// Of this thread. A device with no index is the current one.
[[nodiscard]] c10::DeviceIndex& current_device();
[[nodiscard]] c10::Device with_index(c10::Device device);
[[nodiscard]] c10::Stream& current_stream(c10::Device device);
[[nodiscard]] c10::Stream new_stream(c10::Device device);

// On the device's current stream.
void launch(c10::Device device, Work work);
// For the simulation's own work, which is not counted, and is not refused by a broken device.
void enqueue(c10::Stream stream, Work work);

[[nodiscard]] Mark mark(c10::Stream stream);
void make_wait(c10::Stream stream, const Mark& mark);
// Runs all before the mark, with no wait of the host's: time has passed.
void catch_up(const Mark& mark);
// These three are the host's waits, which a thread that records may not have.
void wait_for(const Mark& mark);
void wait_for_device(c10::Device device);
// Also calls `read`, in which the devices' memory is open.
void wait_and_read(c10::Device device, const Work& read);

// Gives what `work` launches on the device's current stream and on those that wait for it, in the latest order that
// their waits allow. Throws if one of those is not joined. `pool` names the memory that the work allocates.
[[nodiscard]] std::vector<Work> record(c10::Device device, int64_t pool, const Work& work);
// That of the recording which the stream is in, or 0.
[[nodiscard]] int64_t recording_pool(c10::Stream stream);
[[nodiscard]] bool is_recording();

}  // namespace hfta::simulated
