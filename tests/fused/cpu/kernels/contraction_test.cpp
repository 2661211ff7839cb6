#include "fused/cpu/kernels/contraction.h"

#include <algorithm>

#include "tests/fused/cpu/kernels/plain.h"

namespace hfta::fused::cpu::test {
namespace {

TEST_P(EveryTarget, ContractionsMatchAPlainLoop) {
  for_rounds(60, [&] {
    // Now and then, enough columns or terms for several blocks.
    const int64_t rows = between(1, 2 * across(7)), column_count = between(1, between(0, 5) == 0 ? 250 : 14);
    const int64_t term_count = between(0, column_count <= 14 && between(0, 3) == 0 ? 400 : 5);
    std::vector<Offsets> columns(column_count), terms(term_count);
    // Each list runs backwards through the other tensor, and anywhere in `right`. Gives its reach there.
    const auto scatter = [&](std::vector<Offsets>& list) {
      int32_t other = std::ssize(list), reach = 0;
      for (Offsets& one : list) {
        one = {.right = static_cast<int32_t>(between(0, 20)), .other = --other};
        reach = std::max(reach, one.right);
      }
      return reach;
    };
    const int64_t column_reach = scatter(columns), reach = column_reach + scatter(terms);
    const int64_t right_stride = coin() || GetParam().is_single ? 0 : between(1, 9);
    const bool biased = coin(), adds = coin();
    const Floats left = random_vectors(rows * term_count),
                 right = random_vectors((rows - 1) * right_stride + reach + 1);
    const Floats bias = random_vectors(rows), out = random_vectors(rows * column_count);
    const Plain plain({&left, &right, &bias, &out}, [&](const Lane& in, int64_t) {
      Doubles sums = in[3];
      for (int64_t r = 0; r < rows; ++r) {
        for (const Offsets& column : columns) {
          double& sum = sums[r * column_count + column.other];
          if (!adds) sum = biased ? in[2][r] : 0;
          for (const Offsets& term : terms) {
            sum += in[0][r * term_count + term.other] * in[1][r * right_stride + column.right + term.right];
          }
        }
      }
      return sums;
    });
    contract(simd(), {.rows = rows,
                      .columns = columns,
                      .terms = terms,
                      .left = left.data(),
                      .left_stride = term_count,
                      .right = right.data(),
                      .right_stride = right_stride,
                      .out = out.data(),
                      .out_stride = column_count,
                      .bias = biased ? bias.data() : nullptr,
                      .adds = adds});
    EXPECT_TRUE(plain.gives(out));
  });
}

}  // namespace
}  // namespace hfta::fused::cpu::test
