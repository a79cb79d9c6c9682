// Built twice, with different -m flags and PART naming each copy.
#include <weft/weft.hpp>

namespace PART {

using Vector = weft::Tensor<float, weft::dyn>;

Vector make(weft::index_t size) {
  Vector ones;
  const Vector zeros(size), none;
  for (const Vector& each : {none, Vector(), zeros}) ones = each;
  ones = 1;
  ones += weft::View(ones);
  return weft::arange<float>(size) * ones + weft::cumsum(ones);
}

double consume(Vector owned) {
  const Vector taken = std::move(owned);
  return weft::matmul(taken, weft::ones<float>(taken.size())).item() + weft::max(taken).item();
}

/// How many of four mistakes are refused.
int refusals(const Vector& some) {
  int count = 0;
  const auto attempt = [&](auto mistake) {
    try {
      mistake();
    } catch (const weft::Error&) {
      ++count;
    }
  };
  attempt([&] { return some(some.size()); });
  attempt([&] { return Vector(-some.size()); });
  attempt([&] { return Vector(some + Vector{1, 2}); });
  attempt([] {
    return weft::eval(weft::linalg::det(weft::ones<float>(weft::Constant<1>{}, weft::Constant<1>{})));
  });  // the other file has it too
  return count;
}

}  // namespace PART
