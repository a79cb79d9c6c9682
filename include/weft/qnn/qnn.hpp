// The quantized dialect. It is written with the public names only, as a user's dialect would be.
#pragma once

#include <weft/qnn/conversions.hpp>
#include <weft/qnn/convolutions.hpp>
#include <weft/qnn/products.hpp>
