// Precompiled once, for the tests that include LibTorch.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "cmake/torch_headers.h"
