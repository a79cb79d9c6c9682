// How each op is written, for the parser and for the printer. An op without a row has its tag's name.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/linalg/ops.hpp>
#include <weft/ops/activations.hpp>
#include <weft/ops/attention.hpp>
#include <weft/ops/einsum.hpp>
#include <weft/ops/index_ranges.hpp>
#include <weft/ops/losses.hpp>
#include <weft/ops/random.hpp>
#include <weft/ops/recurrent.hpp>
#include <weft/ops/selections.hpp>
#include <weft/ops/tap.hpp>
#include <weft/text/control_forms.hpp>
#include <weft/text/index_forms.hpp>
#include <weft/text/relay_forms.hpp>
#include <weft/text/spelling.hpp>
#include <weft/text/window_forms.hpp>

namespace weft::detail::text {

template <class... Keys>
struct KeyNames {
  using types = std::tuple<Keys...>;
  static constexpr const char* names[sizeof...(Keys) + 1] = {Keys::name..., ""};
  static constexpr int count = sizeof...(Keys);
  static_assert(names[count][0] == '\0');  // nvcc must work out `names` before the table refers to it
};
/// An op that lists no attributes takes any, which in text means those of the built-in ops.
template <>
struct KeyNames<> : KeyNames<attr::Axis, attr::KeepDims, attr::OutType, attr::Epsilon, attr::Approximate,
                             attr::AllowEmpty, attr::Descending, attr::PadValue, attr::PadMode, attr::Units> {};

/// Stands for the tag of a row that only parses, and lists the attributes that its form passes on.
template <class... Keys>
struct Takes : Op<"", attr::None, Keys...> {};

/// See `Spelling`. The tag's own name, alone or after `weft.`, means `Tag` with no terms and no form.
template <class Tag, class Form = form::Direct<Tag>>
struct Row {
  using tag_type = Tag;
  using form_type = Form;
  using keys = typename Tag::template keys<KeyNames>;
  const char* name = Tag::name;
  const char* terms = "";
};

template <class... Rows>
struct RowTable {
  using rows = std::tuple<Rows...>;
  Spelling items[sizeof...(Rows)];

  constexpr explicit RowTable(Rows... each)
      : items{{each.name, each.terms, Rows::tag_type::name, Rows::keys::names, Rows::keys::count}...} {}
  constexpr Spellings all() const { return {items, sizeof...(Rows)}; }
};

// `Row` is a parameter so that the table costs nothing to build until it is used.
template <template <class...> class Row, class... ExtraOps>
constexpr auto make_spellings() {
  const char* const reducing = "[axis]:axis exclude=False";
  const char* const finding = "[axis]:axis exclude=False select_last_index=False";
  const char* const shaping = "[shape] dtype:out_type";
  const char* const multiplying = "out_dtype:out_type transpose_a? transpose_b? units?";
  const char* const convolving =
      "[strides]:strides [dilation]:dilation [kernel_size]:kernel_size out_dtype:out_type data_layout? kernel_layout?";
  const char* const pooling = "pool_size:window strides? layout? count_include_pad?";
  using PoolKeys = Takes<attr::Window, attr::Padding, attr::Dilation, attr::CeilMode>;
  return RowTable{
      // Pointwise.
      Row<op::Add>{}, Row<op::Subtract>{}, Row<op::Multiply>{}, Row<op::Divide, form::Divide>{},
      Row<op::Remainder>{"floor_mod"}, Row<Takes<>, form::FloorDivide>{"floor_divide"}, Row<Takes<>, form::Mod>{"mod"},
      Row<op::Negate>{"negative"}, Row<op::Equal>{}, Row<op::NotEqual>{}, Row<op::Less>{}, Row<op::LessEqual>{},
      Row<op::Greater>{}, Row<op::GreaterEqual>{}, Row<op::LogicalAnd>{}, Row<op::LogicalOr>{}, Row<op::LogicalNot>{},
      Row<op::BitAnd>{"bitwise_and"}, Row<op::BitOr>{"bitwise_or"}, Row<op::BitXor>{"bitwise_xor"},
      Row<op::BitNot>{"bitwise_not"}, Row<op::ShiftLeft>{"left_shift"}, Row<op::ShiftRight>{"right_shift"},
      Row<op::Where>{}, Row<op::Cast>{"cast", "dtype:out_type"}, Row<op::Abs>{}, Row<op::Sign>{}, Row<op::Square>{},
      Row<op::Power>{"power"}, Row<op::Sqrt>{}, Row<op::Rsqrt>{}, Row<op::Exp>{}, Row<op::Expm1>{}, Row<op::Log>{},
      Row<op::Log1p>{}, Row<op::Sin>{}, Row<op::Cos>{}, Row<op::Tanh>{}, Row<op::Erf>{}, Row<op::Floor>{},
      Row<op::Ceil>{}, Row<op::Round>{}, Row<op::Minimum>{}, Row<op::Maximum>{}, Row<op::Clip>{"clip", "_ a_min a_max"},
      Row<op::IsNan>{}, Row<Takes<>, form::Copy>{"copy"}, Row<Takes<>, form::CastLike>{"cast_like"},
      // Activations.
      Row<op::Relu>{"nn.relu"}, Row<op::LeakyRelu>{"nn.leaky_relu", "_ alpha"}, Row<op::Sigmoid>{},
      Row<op::Gelu>{"nn.gelu"}, Row<op::Silu>{"nn.silu"}, Row<op::Softplus>{"nn.softplus"},
      Row<op::Hardswish>{"nn.hardswish"},
      // Views.
      Row<op::Reshape, form::Reshape>{"reshape", "_ [newshape] allowzero?"}, Row<op::Flatten>{}, Row<op::Tap>{},
      Row<op::Squeeze>{"squeeze", "[axis]:axis"}, Row<op::ExpandDims, form::ExpandDims>{"expand_dims", "num_newaxis?"},
      Row<Takes<>, form::MatchCast>{"match_cast", "_ [shape]"}, Row<op::CheckShape>{"check_shape", "_ [shape]"},
      Row<op::Transpose>{"transpose", "[axes]:axis"}, Row<op::Flip>{"reverse"}, Row<op::Slice>{},
      Row<op::Narrow>{"narrow", "_ start length"}, Row<op::SplitPart>{"weft.split"},
      Row<op::BroadcastTo>{"broadcast_to", "_ [shape]"}, Row<op::Tile>{"tile", "_ [reps]"},
      Row<op::Pad>{"pad", "_ before after"}, Row<Takes<>, form::ShapedLike<op::Reshape>>{"reshape_like"},
      Row<Takes<>, form::ShapedLike<op::BroadcastTo>>{"broadcast_to_like"},
      Row<Takes<>, form::BatchFlatten>{"nn.batch_flatten"},
      Row<Takes<>, form::StridedSlice>{"strided_slice", "_ begin end strides? axes? slice_mode=end"},
      Row<Takes<attr::Axis>, form::Split>{"split", "_ indices_or_sections"},
      Row<Takes<attr::PadMode>, form::Pad>{"nn.pad", "_ pad_width"}, Row<op::StopGradient>{}, Row<op::Settle>{},
      Row<op::SumTo>{"sum_to", "_ [shape]"},
      // Joins and lookups.
      Row<op::Concat>{"concatenate", "(_)"}, Row<op::Stack>{"stack", "(_)"},
      Row<op::UpdateSlice>{"update_slice", "_ _ start"}, Row<op::Take>{"weft.take"}, Row<op::TakeAlongAxis>{},
      Row<op::ScatterAdd>{}, Row<op::OneHot>{"weft.one_hot"},
      Row<Takes<attr::Axis>, form::Take>{"take", "mode? batch_dims=0"},
      Row<Takes<>, form::OneHot>{"one_hot", "_ _ _ depth dtype? axis=-1"},
      // Creation.
      Row<op::Zeros>{"zeros", shaping}, Row<op::Ones>{"ones", shaping},
      Row<op::Full>{"full", "_ [shape] dtype:out_type"}, Row<op::Arange, form::Arange>{"arange", "dtype:out_type"},
      Row<op::Eye>{"eye", "dtype:out_type"}, Row<op::RandomUniform>{"random_uniform", "_ [shape] dtype:out_type"},
      Row<op::RandomNormal>{"random_normal", "_ [shape] dtype:out_type"},
      Row<Takes<>, form::FilledLike<0>>{"zeros_like"}, Row<Takes<>, form::FilledLike<1>>{"ones_like"},
      Row<Takes<>, form::FilledLike<>>{"full_like"},
      // Reductions, and order along an axis.
      Row<op::Sum>{"sum", reducing}, Row<op::Prod>{"prod", reducing}, Row<op::Mean>{"mean", reducing},
      Row<op::Variance>{"var", reducing}, Row<op::Max>{"max", reducing}, Row<op::Min>{"min", reducing},
      Row<op::ArgMax>{"argmax", finding}, Row<op::ArgMin>{"argmin", finding}, Row<op::Any>{"any", reducing},
      Row<op::All>{"all", reducing}, Row<op::LogSumExp>{"logsumexp", reducing},
      Row<Takes<attr::Axis, attr::KeepDims>, form::Variance>{"variance", "exclude=False unbiased=False"},
      Row<op::CumSum, form::Ordered<op::CumSum>>{"cumsum", "dtype? exclusive=False"},
      Row<op::Sort, form::Ordered<op::Sort>>{"sort", "is_ascend?"},
      Row<op::ArgSort, form::Ordered<op::ArgSort>>{"argsort", "is_ascend? dtype?"}, Row<op::TopK>{"weft.topk"},
      Row<Takes<attr::Axis>, form::TopK>{"topk", "_ k ret_type? is_ascend? dtype?"},
      // Shapes that depend on data.
      Row<op::Compress>{}, Row<op::NonZero>{}, Row<op::Unique>{"weft.unique"}, Row<Takes<>, form::ArgWhere>{"argwhere"},
      // Products and layers.
      Row<op::Matmul, form::Matmul<false>>{"nn.matmul", multiplying},
      Row<Takes<attr::OutType>, form::Matmul<true>>{"nn.batch_matmul", multiplying},
      Row<op::Dense>{"nn.dense", "out_dtype:out_type"}, Row<Takes<>, form::BiasAdd>{"nn.bias_add", "axis?"},
      Row<op::Einsum>{"einsum", "(_)"}, Row<op::CrossEntropy>{"weft.cross_entropy"}, Row<op::Softmax>{"nn.softmax"},
      Row<op::LogSoftmax>{"nn.log_softmax"},
      Row<op::LayerNorm, form::LayerNorm>{"nn.layer_norm", "axis? center=True scale=True"},
      Row<op::RmsNorm>{"nn.rms_norm"}, Row<op::Attention>{"nn.attention"},
      Row<Takes<>, form::Dropout>{"nn.dropout", "rate?"},
      // Functions that are more than their op.
      Row<op::Gru>{"weft.gru"}, Row<Takes<>, form::Formula<op::Gru, GruLayer<op::Gru>>>{"gru"},
      Row<op::GruCell>{"weft.gru_cell"}, Row<Takes<>, form::Formula<op::GruCell, GruLayer<op::GruCell>>>{"gru_cell"},
      Row<op::Lstm>{"weft.lstm"}, Row<Takes<>, form::Formula<op::Lstm, LstmLayer<op::Lstm>>>{"lstm"},
      Row<op::LstmCell>{"weft.lstm_cell"},
      Row<Takes<>, form::Formula<op::LstmCell, LstmLayer<op::LstmCell>>>{"lstm_cell"},
      Row<op::Solve>{"weft.linalg.solve"}, Row<Takes<>, form::Formula<op::Solve, decomposing::Solve>>{"linalg.solve"},
      Row<op::Inverse>{"weft.linalg.inverse"},
      Row<Takes<>, form::Formula<op::Inverse, decomposing::Square<op::Inverse>>>{"linalg.inverse"},
      Row<op::Cholesky>{"weft.linalg.cholesky"},
      Row<Takes<>, form::Formula<op::Cholesky, decomposing::Square<op::Cholesky>>>{"linalg.cholesky"},
      Row<op::Qr>{"weft.linalg.qr"}, Row<Takes<>, form::Formula<op::Qr, decomposing::Qr>>{"linalg.qr"},
      Row<op::Svd>{"weft.linalg.svd"}, Row<Takes<>, form::Formula<op::Svd, decomposing::Svd>>{"linalg.svd"},
      Row<Takes<>, form::Formula<op::Svd, decomposing::Svd, Attribute<attr::Reduced>>>{"linalg.reduced_svd"},
      Row<op::Eigh>{"weft.linalg.eigh"}, Row<Takes<>, form::Formula<op::Eigh, decomposing::Eigh>>{"linalg.eigh"},
      Row<op::Det>{}, Row<op::Stacked>{},
      // Windows and channels.
      Row<op::Conv1d, form::Convolution<op::Conv1d>>{"nn.conv1d", convolving},
      Row<op::Conv2d, form::Convolution<op::Conv2d>>{"nn.conv2d", convolving},
      Row<op::Conv3d, form::Convolution<op::Conv3d>>{"nn.conv3d", convolving},
      Row<op::Conv2dTranspose, form::Convolution<op::Conv2dTranspose>>{"nn.conv2d_transpose", convolving},
      Row<op::MaxPool1d>{}, Row<op::MaxPool2d>{}, Row<op::MaxPool3d>{}, Row<op::AvgPool1d>{}, Row<op::AvgPool2d>{},
      Row<op::AvgPool3d>{}, Row<PoolKeys, form::Pool<op::MaxPool1d>>{"nn.max_pool1d", pooling},
      Row<PoolKeys, form::Pool<op::MaxPool2d>>{"nn.max_pool2d", pooling},
      Row<PoolKeys, form::Pool<op::MaxPool3d>>{"nn.max_pool3d", pooling},
      Row<PoolKeys, form::Pool<op::AvgPool1d>>{"nn.avg_pool1d", pooling},
      Row<PoolKeys, form::Pool<op::AvgPool2d>>{"nn.avg_pool2d", pooling},
      Row<PoolKeys, form::Pool<op::AvgPool3d>>{"nn.avg_pool3d", pooling},
      Row<op::GlobalAvgPool2d, form::GlobalAvgPool>{"nn.global_avg_pool2d", "layout?"},
      Row<op::Resize2d>{"resize2d", "_ [size]"},
      Row<Takes<>, form::Resize>{"image.resize2d", "_ [size] layout? method? coordinate_transformation_mode?"},
      Row<op::BatchNorm>{},
      Row<Takes<attr::Axis, attr::Epsilon>, form::BatchNorm>{"nn.batch_norm", "center=True scale=True"},
      Row<op::GroupNorm, form::GroupNorm>{"nn.group_norm", "num_groups:groups axis? center=True scale=True"},
      // What the ops above lower to.
      Row<op::Gather>{}, Row<op::GatherRows>{}, Row<op::CheckIndices>{}, Row<op::Scatter>{"weft.scatter"},
      Row<op::Scan>{"weft.scan"}, Row<op::Rank>{}, Row<op::RankInRoom>{}, Row<op::Count>{}, Row<op::Contract>{},
      Row<op::Convolve>{}, Row<op::ConvolveFilled>{}, Row<op::Compact>{}, Row<op::TruePositions>{},
      Row<op::IndexRange>{}, Row<op::Strided>{}, Row<op::CheckReach>{}, Row<op::Rearrange>{}, Row<op::MergeAxes>{},
      // Sizes, numbers and loops.
      Row<Takes<>, form::StaticSize>{"size"}, Row<Takes<>, form::DynSize>{"dyn"},
      Row<Takes<>, form::Dimension>{"dim", "_ axis"}, Row<Takes<>, form::AsSize>{"as_size"},
      Row<Takes<>, form::AsNumber>{"number", "_ dtype"}, Row<Takes<>, form::SliceRange>{"range"},
      Row<Takes<>, form::WhileLoop>{"while_loop"}, Row<Takes<>, form::Scan>{"scan"}, Row<ExtraOps>{}...};
}

template <class... ExtraOps>
inline constexpr auto spellings = make_spellings<Row, ExtraOps...>();

}  // namespace weft::detail::text
