// For clang-tidy only. Ahead of weft's headers, this keeps a file's expressions from being compiled to kernels. The
// file is read in full, and other files have it read the scheduler and the kernels, which would otherwise be read again
// for each expression.
#pragma once

#include <weft/support/config.hpp>

namespace weft::detail::inline WEFT_ISA {

template <bool Fresh = false, class Source, class... Places>
  requires(sizeof...(Places) > 0)
void evaluate(const Source&, Places&...) {}

}  // namespace weft::detail::inline WEFT_ISA
