// Views of containers, of Eigen's types and of DLPack tensors. Each shares memory with its source.
#include <weft/interop/dlpack.hpp>
#include <weft/interop/eigen.hpp>

#include <dlpack/dlpack.h>
#include <doctest/doctest.h>
#include <unsupported/Eigen/CXX11/Tensor>

#include <numeric>
#include <span>
#include <vector>

namespace {

using namespace weft;

constexpr auto N = sym<"N">;

template <class Source, class Expected>
constexpr bool views_as = std::same_as<decltype(view(std::declval<Source>())), Expected>;
using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, 3, Eigen::RowMajor>;

static_assert(views_as<const std::vector<int>&, View<const int, dyn>>);
static_assert(views_as<std::span<float>, View<float, dyn>>);
static_assert(views_as<std::span<const f16, 4>, View<const f16, 4>>);
static_assert(views_as<std::array<bool, 2>&, View<bool, 2>>);
static_assert(views_as<const Eigen::Vector3d&, View<const double, 3>>);
static_assert(views_as<Eigen::Map<const RowMajor>, View<const float, dyn, 3>>);
static_assert(views_as<Eigen::Map<RowMajor, 0, Eigen::OuterStride<>>, StridedView<float, dyn, 3>>);
static_assert(views_as<Eigen::Ref<RowMajor>, StridedView<float, dyn, 3>>);
static_assert(views_as<Eigen::ArrayXXf&, StridedView<float, dyn, dyn>>);
static_assert(views_as<Eigen::TensorMap<const Eigen::Tensor<int, 3, Eigen::RowMajor>>, View<const int, dyn, dyn, dyn>>);

static_assert(!detail::OutlivesCall<std::vector<int>> && !detail::OutlivesCall<const std::array<int, 2>>);
static_assert(detail::EigenTemporary<Eigen::MatrixXf> && detail::EigenTemporary<Eigen::Ref<const RowMajor>> &&
              detail::EigenTemporary<Eigen::Tensor<float, 2>>);
static_assert(!detail::Mappable<Tensor<float, 2>> && !detail::Mappable<const Tensor<float, 2>>);

/// Whether two matrices have the same extents, and each element at the same address.
bool coincide(const auto& ours, const auto& theirs) {
  bool same = ours.extent(0) == theirs.rows() && ours.extent(1) == theirs.cols();
  for (index_t i = 0; same && i < ours.size(); ++i) {
    const index_t row = i / theirs.cols(), column = i % theirs.cols();
    same = &ours(row, column) == &theirs.coeffRef(row, column);
  }
  return same;
}

TEST_CASE("containers and Eigen's types as views") {
  std::vector<float> numbers(24);
  CHECK(&view(std::span(numbers).subspan(3))(-1) == &numbers.back());

  Eigen::MatrixXf columns(4, 5);
  RowMajor rows(4, 3);
  CHECK(coincide(view(columns), columns));
  CHECK(coincide(view(columns.transpose()), columns.transpose()));
  CHECK(coincide(view(columns.block(1, 2, 3, 2)), columns.block(1, 2, 3, 2)));
  CHECK(coincide(view(rows), rows));
  CHECK(coincide(view(rows.rightCols(2)), rows.rightCols(2)));
  CHECK(&view(columns.row(1))(-1) == &columns(1, 4));
  CHECK(&view(rows.col(1))(-1) == &rows(3, 1));
  CHECK(&view(columns.diagonal())(-1) == &columns(3, 3));

  Eigen::Tensor<float, 3> cube(2, 3, 4);
  CHECK(view(cube).shape() == std::array<index_t, 3>{2, 3, 4});
  CHECK(&view(cube)(1, 2, 1) == &cube(1, 2, 1));
}

TEST_CASE("tensors and views as Eigen's maps") {
  Tensor<float, N, 3> a{{1, 2, 3}, {4, 5, 6}};
  CHECK(coincide(a, as_eigen(a)));
  const StridedView<float, 3, dyn> turned(&a(1, 0), {3, 2}, {1, -3});
  CHECK(coincide(turned, as_eigen(turned)));
  const StridedView<float, dyn, 1> column(&a(0, 1), {2, 1}, {3, 1});
  CHECK(coincide(column, as_eigen(column)));
  CHECK(as_eigen(StridedView<const float, 3>(&a(1, 2), {3}, {-2})) == Eigen::Vector3f(6, 4, 2));
  Tensor<int, 2, 3, dyn> cube(4);
  CHECK(&as_eigen(cube)(1, 1, 2) == &cube(1, 1, 2));
  const Tensor<int> scalar = 7;
  CHECK(as_eigen(scalar)() == 7);
}

TEST_CASE("an exported tensor shares its elements, and keeps them alive") {
  DLManagedTensor *first = nullptr, *second = nullptr;
  {
    Tensor<bf16, N, 2> a{{1, 2}, {3, 4}, {5, 6}};
    first = to_dlpack(a);
    second = to_dlpack(std::as_const(a));
    const DLTensor& plain = first->dl_tensor;
    CHECK((plain.data == a.data() && plain.byte_offset == 0 && plain.device.device_type == kDLCPU));
    CHECK((plain.dtype.code == kDLBfloat && plain.dtype.bits == 16 && plain.dtype.lanes == 1));
    CHECK((plain.ndim == 2 && plain.shape[0] == 3 && plain.shape[1] == 2 && plain.strides[0] == 2 &&
           plain.strides[1] == 1));
    const Tensor<bf16, N, 2> larger(100);
    a = larger;
  }
  first->deleter(first);
  const Tensor<bf16, 3, 2> successor;  // would take the freed block
  CHECK(static_cast<float>(from_dlpack<View<const bf16, N, 2>>(second)(2, 1)) == 6);
  second->deleter(second);
}

/// DLPack 1's wrapper, which Debian 12's header does not have yet.
struct Versioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

TEST_CASE("an imported tensor is checked") {
  std::array<std::int32_t, 7> numbers{};
  std::int64_t shape[] = {2, 3}, strides[] = {1, 2};
  DLTensor plain{numbers.data(), {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape, nullptr, 4};
  using Rows = View<int, N, 3>;
  for (const DLDeviceType device : {kDLCUDAManaged, kDLCUDAHost, kDLCPU}) {
    plain.device.device_type = device;
    CHECK(&from_dlpack<Rows>(plain)(1, 2) == &numbers[6]);
  }
  CHECK_THROWS_WITH_AS((from_dlpack<View<unsigned, N, 3>>(plain)),
                       "ValueError: from_dlpack: wrong dtype: holds int32_t, not uint32_t", ValueError);
  CHECK_THROWS_WITH_AS((from_dlpack<View<int, N, N>>(plain)),
                       "ShapeError: from_dlpack: wrong extents: holds shape (2, 3), not (N, N)", ShapeError);
  CHECK_THROWS_AS((from_dlpack<View<int, N>>(plain)), ShapeError);
  CHECK_THROWS_AS(from_dlpack<Rows>(static_cast<DLManagedTensor*>(nullptr)), ValueError);
  plain.strides = strides;
  CHECK(&from_dlpack<StridedView<int, N, 3>>(&plain)(1, 1) == &numbers[4]);
  CHECK_THROWS_WITH(from_dlpack<Rows>(plain),
                    "ValueError: from_dlpack: strides (1, 2) are not row-major; ask for a StridedView");
  shape[0] = -2;
  CHECK_THROWS_AS(from_dlpack<Rows>(plain), ValueError);
  plain.device.device_type = kDLCUDA;
  CHECK_THROWS_AS(from_dlpack<Rows>(plain), DeviceError);

  Versioned* locked = to_dlpack<Versioned>(view(std::as_const(numbers)));
  CHECK(from_dlpack<View<const int, 7>>(locked).data() == numbers.data());
  CHECK_THROWS_WITH((from_dlpack<View<int, 7>>(locked)), doctest::Contains("read-only"));
  locked->version.major = 2;
  CHECK_THROWS_WITH((from_dlpack<View<const int, 7>>(locked)), doctest::Contains("unsupported version 2"));
  locked->deleter(locked);
}

}  // namespace
