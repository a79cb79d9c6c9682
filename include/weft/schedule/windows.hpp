// Reads a convolution's shape from a Plan.
#pragma once

#include <weft/ir/convolution.hpp>
#include <weft/schedule/plan.hpp>

namespace weft::detail {

/// The shape of a convolution stage, or of the stage that packs its weights, among a plan's numbers.
constexpr ConvolutionShape shape_refs(const Ref* numbers, const Stage& stage) {
  ConvolutionShape shape{};
  int next =
      stage.first_number + (stage.kind == StageKind::opaque ? stage.number_count - ConvolutionShape::numbers : 0);
  shape.for_each_number([&](Ref& number) { number = numbers[next++]; });
  return shape;
}

inline namespace WEFT_ISA {

WEFT_NOINLINE inline ConvolutionShape shape_values(const Plan& plan, const Stage& stage, const index_t* sizes) {
  ConvolutionShape shape = shape_refs(plan.numbers, stage);
  shape.for_each_number([&](index_t& number) { number = value_of(number, sizes); });
  for (WindowAxis& axis : shape.axes) {  // the routines sum over no channels, but always over a tap
    if (axis.filter == 0) axis.filter = 1, shape.channels = 0;
  }
  return shape;
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
