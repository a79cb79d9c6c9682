// The light header: the tensor types alone, for a program's own interfaces.
#pragma once

#include <weft/target/dispatch.hpp>
#include <weft/tensor/fields.hpp>
#include <weft/tensor/function.hpp>
#include <weft/tensor/print.hpp>
#include <weft/tensor/tensor.hpp>
#include <weft/tensor/view.hpp>
