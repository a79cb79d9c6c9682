// The SIMD layer: packs of lanes on GCC and Clang vector extensions, with intrinsics only where those fall short.
#pragma once

#include <weft/cpu/simd/clamped.hpp>
#include <weft/cpu/simd/compute.hpp>
#include <weft/cpu/simd/convert.hpp>
#include <weft/cpu/simd/copy.hpp>
#include <weft/cpu/simd/mask.hpp>
#include <weft/cpu/simd/memory.hpp>
#include <weft/cpu/simd/pack.hpp>
