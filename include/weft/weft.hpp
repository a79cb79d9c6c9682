// weft: fused tensor expressions whose shapes are checked at compile time.
#pragma once

#include <weft/support/eigen.hpp>  // first, since it defines f16 and bf16

#include <weft/ir/fn.hpp>  // next, since an error lists every include that led to it

#include <weft/cpu/convolution/correlate.hpp>
#include <weft/cpu/ordered.hpp>
#include <weft/cpu/selections.hpp>
#include <weft/cpu/unpool.hpp>
#include <weft/grad/grad.hpp>
#include <weft/grad/optimizers.hpp>
#include <weft/interop/dlpack.hpp>
#include <weft/interop/eigen.hpp>
#include <weft/io/npy.hpp>
#include <weft/io/safetensors.hpp>
#include <weft/linalg/kernels.hpp>
#include <weft/ops/activations.hpp>
#include <weft/ops/attention.hpp>
#include <weft/ops/channel_norms.hpp>
#include <weft/ops/contractions.hpp>
#include <weft/ops/control.hpp>
#include <weft/ops/conv_transpose.hpp>
#include <weft/ops/convolutions.hpp>
#include <weft/ops/creation.hpp>
#include <weft/ops/einsum.hpp>
#include <weft/ops/joins.hpp>
#include <weft/ops/layers.hpp>
#include <weft/ops/lookups.hpp>
#include <weft/ops/losses.hpp>
#include <weft/ops/numbers.hpp>
#include <weft/ops/ordering.hpp>
#include <weft/ops/packed.hpp>
#include <weft/ops/pad.hpp>
#include <weft/ops/pointwise.hpp>
#include <weft/ops/pools.hpp>
#include <weft/ops/random.hpp>
#include <weft/ops/recurrent.hpp>
#include <weft/ops/reductions.hpp>
#include <weft/ops/reshape.hpp>
#include <weft/ops/resize.hpp>
#include <weft/ops/slice.hpp>
#include <weft/ops/tap.hpp>
#include <weft/passes/cleanup.hpp>
#include <weft/passes/fold_constants.hpp>
#include <weft/passes/fold_scales.hpp>
#include <weft/passes/fuse.hpp>
#include <weft/passes/identities.hpp>
#include <weft/passes/mixed_precision.hpp>
#include <weft/passes/observe.hpp>
#include <weft/passes/patch.hpp>
#include <weft/passes/solve.hpp>
#include <weft/passes/structural_equal.hpp>
#include <weft/qnn/qnn.hpp>
#include <weft/runtime/assign.hpp>
#include <weft/runtime/bounds.hpp>
#include <weft/runtime/explain.hpp>
#include <weft/runtime/model.hpp>
#include <weft/target/target.hpp>
#include <weft/tensor.hpp>
#include <weft/text/print.hpp>
#include <weft/text/relay.hpp>
#include <weft/text/tc.hpp>

#ifdef __CUDACC__
#include <weft/cuda/cuda.hpp>
#endif
