// NumPy's .npy files.
#pragma once

#include <weft/io/elements.hpp>
#include <weft/io/npy_header.hpp>

namespace weft {
namespace detail {
inline namespace WEFT_ISA {

template <class Result, class Source>
Result read_npy(const Source& source) {
  Input input(source);
  const NpyHeader header = read_npy_header(input);
  check_loadable(input, header.dtype, header.extents, header.rank, Result::static_type);
  Message what;
  (what << "shape ").shape(header.extents, header.rank) << " of " << name_of(header.dtype);
  input.expect(checked_bytes(header.extents, header.rank, size_of(header.dtype)), what.chars);
  Extents<Result::rank> extents{};
  for (int axis = 0; axis < Result::rank; ++axis) extents.data()[axis] = header.extents[axis];
  Result result(Uninitialized{}, extents);
  read_elements(input, header.dtype, header.big_endian, FileOrder(result, header.fortran_order), result.data(),
                result.size());
  return result;
}

template <class Path, class Source>
void write_npy(const Path& path, const Source& tensor) {
  using T = typename Source::element_type;
  using Stored = std::conditional_t<std::same_as<T, bf16>, float, T>;
  Output output(path);
  write_npy_header(output, dtype_of<Stored>, tensor.shape().data(), Source::rank);
  write_elements<Stored>(output, FileOrder(tensor, false), tensor.data(), tensor.size());
  output.commit();
}

}  // namespace WEFT_ISA
}  // namespace detail

// Both are always inlined, so that each file runs the loops built with its own flags.

/// Reads a .npy file, given its path or its contents as a span of bytes.
///
///     auto points = load_npy<Tensor<float, dyn, 3>>("points.npy");
///
/// Floating elements are rounded to any floating type. Integers and bools load as any type that holds their values
/// exactly. Anything else, and any fault of the file, is a `FileError` that names the file and the cause.
template <detail::OwningTensor Result, class Source>
  requires detail::FilePath<Source> || detail::ByteRange<Source>
[[gnu::always_inline]] inline Result load_npy(const Source& source) {
  return detail::read_npy<Result>(source);
}

/// Writes a tensor, a view or the value of an expression to exactly this path. NumPy has no `bf16`, so that is
/// written as `float32`. A failure is a `FileError`, and leaves any old file as it was.
template <detail::FilePath Path, TensorLike Value>
[[gnu::always_inline]] inline void save_npy(const Path& path, const Value& value) {
  detail::write_npy(path, detail::in_memory(value));
}

}  // namespace weft
