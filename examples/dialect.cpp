// Writes a new op outside the library: a convolution whose filters are rounded to three levels, -a, 0 and a.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <weft/weft.hpp>

using namespace weft;

// 1. An attribute of our own: weights below this share of their filter's mean magnitude become 0.
struct Threshold : AttributeKey<"threshold"> {};
constexpr auto threshold(double share) { return number_attribute<Threshold>(share); }

// 2. The tags. Each has a name, and lists the attributes that it takes.
struct TernaryConv : Op<"demo.ternary_conv", Threshold, attr::Strides, attr::Padding> {};
struct Ternarize : Op<"demo.ternarize", Threshold> {};

// 3. The relation adds a rule of its own, and leaves all the others to conv2d's.
template <>
struct weft::Rel<TernaryConv> {
  static constexpr auto infer(auto attrs, auto data, auto weight) {
    require<"a filter needs more than one weight">(weight.size(1) > 1);
    return Rel<op::Conv2d>::infer(attrs, data, weight);
  }
};

// 4. The meaning, in other ops. Each picks from `attrs` those that it knows.
template <>
struct weft::Lower<TernaryConv> {
  static constexpr auto apply(auto attrs, auto data, auto weight) {
    return conv2d(data, call<Ternarize>(weight, attrs), attrs);
  }
};

WEFT_FUNCTION(ternary_conv, TernaryConv);

// 5. The second op is a hand-written kernel instead of a formula. It gets row-major views.
template <>
struct weft::Rel<Ternarize> : ElementwiseRel<op::Domain::floats> {};
template <>
struct weft::Kernel<Ternarize, "cpu"> {
  static void run(auto attrs, auto result, auto weight) {
    using T = typename decltype(result)::element_type;
    const double share = attrs.get(threshold(0.7)).value();
    if (share < 0) throw_error<ValueError>("demo.ternarize: the threshold is negative");
    for (index_t filter = 0; filter < weight.extent(0); ++filter) {
      const index_t count = weight.size() / weight.extent(0);
      const T* const from = weight.data() + filter * count;
      T level = 0;
      for (index_t i = 0; i < count; ++i) level += std::abs(from[i]) / static_cast<T>(count);
      for (index_t i = 0; i < count; ++i)
        result.data()[filter * count + i] = std::abs(from[i]) < share * level ? 0 : std::copysign(level, from[i]);
    }
  }
};

// 6. It is now an op like any other: relu runs on the convolution's tiles, and `bind` runs the kernel once.
constexpr auto layer = fn([](auto w, auto x) { return relu(ternary_conv(x, w, padding<0, 1>, threshold(0.5))); });

int main() try {
  const Tensor<float, 1, 1, 1, 4> w{{{{-3, 0.5, 1.5, 3}}}};  // becomes -2, 0, 2, 2
  const Tensor<float, 1, 1, 1, dyn> x{{{{1, 2, 3, 9, 1, 1}}}};
  const Tensor y = layer.bind(w)(x);
  std::cout << y << '\n';
  const float expected[] = {10, 22, 16, 0, 0};
  return std::equal(y.data(), y.data() + y.size(), std::begin(expected), std::end(expected)) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
