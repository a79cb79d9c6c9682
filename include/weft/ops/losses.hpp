// Losses.
#pragma once

#include <weft/ops/layers.hpp>
#include <weft/ops/lookups.hpp>

namespace weft {
namespace op {
struct CrossEntropy : Op<"cross_entropy", attr::Axis> {
  static constexpr int own_type = 1;
};
}  // namespace op

template <>
struct Rel<op::CrossEntropy> {
  static constexpr TensorType infer(auto attrs, TensorType logits, TensorType labels) {
    require_floating(logits);
    const int classes = logits.rank > 1 ? one_axis(logits, attrs.get(axis<1>)) : one_axis(logits, attrs.get(axis<0>));
    const bool shares = labels.dtype == logits.dtype;
    require_dtype<"labels must be integers, or probabilities of the logits' type">(labels,
                                                                                   shares || is_integer(labels.dtype));
    const TensorType wanted = shares ? logits : reduced_type(logits, 1U << classes, false);
    require<"needs one label per sample, or one probability per logit">(labels, labels.rank == wanted.rank);
    for (int at = 0; at < labels.rank && at < wanted.rank; ++at)
      require<"needs one label per sample, or one probability per logit">(labels.dim(at) == wanted.dim(at));
    return logits.leading(0);
  }
};
template <>
struct Lower<op::CrossEntropy> {
  static constexpr auto apply(auto attrs, auto logits, auto labels) {
    constexpr index_t classes = axis_in<decltype(attrs), logits.rank, (logits.rank > 1 ? 1 : 0)>;
    const auto logs = log_softmax(widen(logits), axis<classes>);
    if constexpr (is_floating(labels.static_type.dtype)) {
      return typed_like(logits, -mean(sum(where(labels == 0, 0, widen(labels) * logs), axis<classes>)));
    } else {
      const auto checked =
          call<op::CheckIndices>(labels, logits.dim(Constant<classes>{}), Attribute<attr::FromFront>{});
      return typed_like(logits, -mean(call<op::Gather>(logs, expand_dims(checked, axis<classes>), axis<classes>)));
    }
  }
};
/// The mean over all samples of `-log_softmax(logits)` at each label. As in PyTorch the classes are along axis 1,
/// unless `axis` says otherwise, and the labels may be probabilities. A label that is no class is an `IndexError`.
WEFT_FUNCTION(cross_entropy, op::CrossEntropy);

}  // namespace weft
