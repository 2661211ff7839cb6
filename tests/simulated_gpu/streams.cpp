#include "tests/simulated_gpu/streams.h"

#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/ScopeExit.h>

#include <deque>
#include <map>
#include <thread>

#include "tests/simulated_gpu/counts.h"
#include "tests/simulated_gpu/memory.h"

namespace hfta::simulated {

struct Queue {
  struct Entry {
    Work work;   // Either this,
    Mark after;  // or a wait for another stream.
    bool is_launch = false;
  };

  bool is_recorded = false;
  std::deque<Entry> entries;
  int64_t done = 0;
};

namespace {

constexpr int64_t kMostQueued = 1024;  // CUDA holds the host back at about as many.

using StreamKey = std::pair<c10::DeviceIndex, c10::StreamId>;
StreamKey key_of(c10::Stream stream) { return {stream.device_index(), stream.id()}; }

struct Recording {
  int64_t pool = 0;
  std::thread::id thread = std::this_thread::get_id();
  std::map<StreamKey, std::shared_ptr<Queue>> queues;  // In place of those streams' own.
  bool is_spoilt = false;
};

struct Streams {
  std::map<StreamKey, std::shared_ptr<Queue>> queues;
  std::optional<Recording> recording;
  c10::StreamId last_id = 0;
  int64_t queued = 0;
  std::string failure;
};

Streams& streams() {
  static auto* const all = new Streams;  // Never freed, as tensors may outlive any static object.
  return *all;
}

const std::shared_ptr<Queue>& queue_of(c10::Stream stream) {
  if (recording_pool(stream) != 0) return streams().recording->queues.at(key_of(stream));
  std::shared_ptr<Queue>& queue = streams().queues[key_of(stream)];
  if (!queue) queue = std::make_shared<Queue>();
  return queue;
}

Mark end_of(const std::shared_ptr<Queue>& queue) { return {queue, queue->done + std::ssize(queue->entries)}; }

void take_until(const Mark& mark, const std::function<void(Queue::Entry&)>& take) {
  while (mark.queue && mark.queue->done < mark.position) {
    Queue::Entry entry = std::move(mark.queue->entries.front());
    mark.queue->entries.pop_front();
    entry.work ? take(entry) : take_until(entry.after, take);
    ++mark.queue->done;
  }
}

// Outside whatever modes the waiting thread is in, such as autocast, vmap or a hook.
void as_device(const Work& work) {
  const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                               c10::default_excluded_set | c10::autograd_dispatch_keyset);
  const c10::NoGradGuard no_grad;
  const OpenMemory open;
  work();
}

void run_until(const Mark& mark) {
  if (!mark.queue || mark.queue->done >= mark.position) return;
  as_device([&] {
    take_until(mark, [](Queue::Entry& entry) {
      streams().queued -= entry.is_launch;
      try {
        if (streams().failure.empty()) entry.work();
      } catch (const c10::Error& error) {
        streams().failure = error.what_without_backtrace();
      }
    });
  });
}

void check_device() {
  TORCH_CHECK(streams().failure.empty(), "CUDA error: device-side assert triggered\n", streams().failure);
}

[[noreturn]] void spoil_recording(const char* error) {
  streams().recording->is_spoilt = true;
  TORCH_CHECK(false, "CUDA error: ", error);
}

void begin_wait() {
  if (is_recording() && streams().recording->thread == std::this_thread::get_id()) {
    spoil_recording("operation not permitted when stream is capturing");
  }
  ++counts().waits;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

c10::DeviceIndex& current_device() {
  thread_local c10::DeviceIndex index = 0;
  return index;
}

c10::Device with_index(c10::Device device) {
  TORCH_CHECK(device.index() < kDevices, "CUDA error: invalid device ordinal");
  return {c10::kCUDA, device.has_index() ? device.index() : current_device()};
}

c10::Stream& current_stream(c10::Device device) {
  thread_local std::array current{c10::Stream(c10::Stream::DEFAULT, {c10::kCUDA, 0}),
                                  c10::Stream(c10::Stream::DEFAULT, {c10::kCUDA, 1})};
  static_assert(current.size() == kDevices);
  return current[with_index(device).index()];
}

c10::Stream new_stream(c10::Device device) {
  const auto held = lock();
  return c10::Stream(c10::Stream::UNSAFE, with_index(device), ++streams().last_id);
}

void launch(c10::Device device, Work work) {
  const auto held = lock();
  check_device();
  const std::shared_ptr<Queue>& queue = queue_of(current_stream(device));
  queue->entries.push_back({.work = std::move(work), .is_launch = true});
  if (queue->is_recorded) return;
  ++counts().launches;
  raise_to(counts().most_queued, ++streams().queued);
  if (streams().queued >= kMostQueued) run_until(end_of(queue));
}

void enqueue(c10::Stream stream, Work work) {
  const auto held = lock();
  queue_of(stream)->entries.push_back({.work = std::move(work)});
}

Mark mark(c10::Stream stream) {
  const auto held = lock();
  return end_of(queue_of(stream));
}

void make_wait(c10::Stream stream, const Mark& mark) {
  const auto held = lock();
  if (!mark.queue) return;
  if (mark.queue->is_recorded) {
    TORCH_CHECK(is_recording(), "CUDA error: an event of a finished capture is waited for");
    streams().recording->queues.try_emplace(key_of(stream), std::make_shared<Queue>(Queue{.is_recorded = true}));
  } else if (recording_pool(stream) != 0) {
    spoil_recording("dependency created on uncaptured work in another stream");
  }
  queue_of(stream)->entries.push_back({.after = mark});
}

void catch_up(const Mark& mark) {
  const auto held = lock();
  TORCH_CHECK(!mark.queue || !mark.queue->is_recorded,
              "CUDA error: operation not permitted on an event last recorded in a capturing stream");
  run_until(mark);
  check_device();
}

void wait_for(const Mark& mark) {
  const auto held = lock();
  begin_wait();
  catch_up(mark);
}

void wait_for_device(c10::Device device) {
  const auto held = lock();
  begin_wait();
  for (const auto& [key, queue] : streams().queues) {
    if (key.first == with_index(device).index()) run_until(end_of(queue));
  }
  check_device();
}

void wait_and_read(c10::Device device, const Work& read) {
  const auto held = lock();
  wait_for(mark(current_stream(device)));
  as_device(read);
}

std::vector<Work> record(c10::Device device, int64_t pool, const Work& work) {
  const auto origin = std::make_shared<Queue>(Queue{.is_recorded = true});
  std::unique_lock held = lock();
  TORCH_CHECK(!is_recording() && current_stream(device).id() != 0, "CUDA error: this stream cannot begin a capture");
  streams().recording = Recording{.pool = pool, .queues = {{key_of(current_stream(device)), origin}}};
  const auto end = c10::make_scope_exit([&] {
    if (!held) held.lock();
    streams().recording.reset();
  });
  held.unlock();
  work();
  held.lock();

  TORCH_CHECK(!streams().recording->is_spoilt, "CUDA error: operation failed due to a previous error during capture");
  std::vector<Work> graph;
  take_until(end_of(origin), [&](Queue::Entry& entry) { graph.push_back(std::move(entry.work)); });
  for (const auto& [key, queue] : streams().recording->queues) {
    TORCH_CHECK(std::ranges::none_of(queue->entries, &Queue::Entry::is_launch),
                "CUDA error: capturing stream has unjoined work");
  }
  return graph;
}

int64_t recording_pool(c10::Stream stream) {
  const auto held = lock();
  return is_recording() && streams().recording->queues.contains(key_of(stream)) ? streams().recording->pool : 0;
}

bool is_recording() {
  const auto held = lock();
  return streams().recording.has_value();
}

}  // namespace hfta::simulated
