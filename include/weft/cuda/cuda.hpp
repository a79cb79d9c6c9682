// The CUDA back end. <weft/weft.hpp> includes it in a file that nvcc compiles.
#pragma once

#include <weft/cuda/backend.hpp>
#include <weft/cuda/detect.hpp>
#include <weft/cuda/hand_written.hpp>
#include <weft/cuda/lookups.hpp>
#include <weft/cuda/ranking.hpp>
#include <weft/cuda/scans.hpp>
#include <weft/cuda/transfer.hpp>
