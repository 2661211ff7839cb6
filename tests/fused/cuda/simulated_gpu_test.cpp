// The simulated GPU is of use only if it can fail. Each test plants a fault that CUDA would refuse or get wrong.
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <gmock/gmock.h>

#include "fused/cuda/runtime/runtime.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class SimulatedCuda : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("HFTA_SIMULATED_GPU") == nullptr) GTEST_SKIP() << "It needs tests/on-simulated-gpu.";
  }

  [[nodiscard]] cuda::GraphRecorder::Graph record(const std::function<void()>& work) {
    cuda::GraphRecorder::Graph graph;
    if (!recorder) recorder = cuda::runtime().make_recorder(gpu);
    cuda::fork(gpu, cuda::kReplayStream, [&] { graph = recorder->record(work); });
    return graph;
  }

  const c10::Device gpu{c10::kCUDA, 0};
  std::unique_ptr<cuda::GraphRecorder> recorder;
};

TEST_F(SimulatedCuda, RefusesAMixOfDevicesButForNumbersAndIndices) {
  const at::Tensor x = at::ones({3}, gpu);
  const auto is_refused = ThrowsMessage<c10::Error>(HasSubstr("on the same device"));
  EXPECT_THAT([&] { (void)x.add(at::ones({3})); }, is_refused);
  EXPECT_THAT([&] { (void)x.add(at::ones({3}, c10::Device(c10::kCUDA, 1))); }, is_refused);
  EXPECT_THAT([&] { (void)at::stack({x[0], at::ones({})}); }, is_refused);
  EXPECT_THAT([&] { (void)x.index_select(0, at::zeros({1}, at::kLong)); }, is_refused);
  EXPECT_EQ(x.add(at::ones({})).index({at::zeros({1}, at::kLong)}).item<float>(), 2);
}

TEST_F(SimulatedCuda, TheHostCannotReadItsMemory) {
  const at::Tensor x = at::ones({3}, gpu);
  ASSERT_EQ(x.sum().item<float>(), 3);
  EXPECT_DEATH(std::exit(static_cast<int>(*x.const_data_ptr<float>()) - 1), "");
}

TEST_F(SimulatedCuda, WorkOnAStreamIsMissedUntilItIsJoined) {
  const at::Tensor x = at::zeros({}, gpu);
  cuda::fork(gpu, 1, [&] { x.add_(1); });
  EXPECT_EQ(x.item<float>(), 0);
  cuda::join(gpu, 1);
  EXPECT_EQ(x.item<float>(), 1);
}

TEST_F(SimulatedCuda, ATensorThatIsFreedBeforeAnotherStreamReadsItIsNan) {
  const at::Tensor x = at::zeros({}, gpu);
  at::Tensor brief = at::ones({}, gpu);
  cuda::fork(gpu, 1, [&] { x.add_(brief); });
  brief.reset();
  cuda::join(gpu, 1);
  EXPECT_TRUE(std::isnan(x.item<float>()));
}

TEST_F(SimulatedCuda, AGraphRunsOnlyWhenReplayedAndHoldsNoWaitOrLooseStream) {
  const at::Tensor x = at::zeros({}, gpu);
  EXPECT_THAT([&] { (void)record([&] { (void)x.item<float>(); }); }, ThrowsMessage<c10::Error>(HasSubstr("capturing")));
  EXPECT_THAT([&] { (void)record([&] { x.copy_(at::ones({})); }); }, ThrowsMessage<c10::Error>(HasSubstr("capturing")));
  EXPECT_THAT([&] { (void)record([&] { cuda::fork(gpu, 1, [&] { x.add_(1); }); }); },
              ThrowsMessage<c10::Error>(HasSubstr("unjoined")));
  const cuda::GraphRecorder::Graph graph = record([&] { x.add_(1); });
  EXPECT_EQ(x.item<float>(), 0);
  graph();
  graph();
  EXPECT_EQ(x.item<float>(), 2);
}

TEST_F(SimulatedCuda, ItsMemoryEndsAtTheLimit) {
  cuda::runtime().reset_peak(gpu);
  const auto lift = c10::make_scope_exit([&] { cuda::runtime().limit_memory(gpu, cuda::runtime().usable_bytes(gpu)); });
  cuda::runtime().limit_memory(gpu, cuda::runtime().reserved_bytes(gpu).now + (6 << 20));
  at::Tensor first = at::zeros({1 << 20}, gpu);
  EXPECT_THROW((void)at::zeros({1 << 20}, gpu), c10::OutOfMemoryError);
  first.reset();
  EXPECT_EQ(at::zeros({5 << 18}, gpu).sum().item<float>(), 0);
}

TEST_F(SimulatedCuda, ABadIndexShowsAtTheNextWaitAndAtEveryCallAfterIt) {
  const auto count_failures = [&] {
    const at::Tensor x = at::ones({3}, gpu), picked = x.index_select(0, x.to(at::kLong).mul(5));
    int failures = 0;
    for (const std::function<void()>& call : std::vector<std::function<void()>>{
             [&] { (void)picked.cpu(); }, [&] { (void)x.cpu(); }, [&] { (void)x.add(1); }}) {
      failures += testing::Matches(ThrowsMessage<c10::Error>(HasSubstr("device-side assert")))(call);
    }
    std::_Exit(failures);
  };
  EXPECT_EXIT(count_failures(), testing::ExitedWithCode(3), "");
}

}  // namespace
}  // namespace hfta::fused::test
