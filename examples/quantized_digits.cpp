// Trains a small convolutional classifier on handwritten digits, and quantizes it to 8 bits with one call.
#include <algorithm>
#include <cstdio>
#include <random>
#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr auto N = sym<"N">;
using Images = Tensor<float, N, 8, 8, 1>;
using Labels = Tensor<std::int64_t, N>;

struct Classifier {
  Tensor<float, 16, 1, 3, 3> first;
  Tensor<float, 32, 16, 3, 3> second;
  Tensor<float, 10, 512> head;
  WEFT_FIELDS(first, second, head);
};

constexpr auto features = fn([](auto p, auto x) {
  const auto edges = relu(conv2d(x, p.first, padding<1, 1>, nhwc));
  const auto parts = relu(conv2d(edges, p.second, padding<1, 1>, nhwc));
  return flatten(max_pool2d(parts, window<2, 2>, nhwc), axis<1>);
});
constexpr auto classify = fn([](auto p, auto x) { return dense(features(p, x), p.head); });

/// One step of gradient descent on the head's cross-entropy.
constexpr auto descend = fn([](auto head, auto x, auto targets) {
  return head - matmul(transpose(softmax(dense(x, head)) - targets), x) * (0.1 / x.dim(0_c));
});

/// The filters stay random, which is enough for these images.
Classifier train(const Images& images, const Labels& labels) {
  Classifier p;
  std::minstd_rand random(1);
  const auto noise = [&] { return static_cast<float>(random() % 2001) / 1000 - 1; };
  std::generate_n(p.first.data(), p.first.size(), noise);
  std::generate_n(p.second.data(), p.second.size(), [&] { return noise() / 4; });

  const Tensor<float, N, 512> x = features(p, images);
  Tensor<float, N, 10> targets(labels.size());
  for (index_t i = 0; i < labels.size(); ++i) targets(i, labels(i)) = 1;
  for (int step = 0; step < 500; ++step) p.head = descend(p.head, x, targets);
  return p;
}

double percent_right(const Tensor<float, N, 10>& scores, const Labels& labels) {
  return 100 * mean(argmax(scores, axis<1>) == labels).item();
}

}  // namespace

int main() try {
  const auto pixels = load_npy<Tensor<float, N, 64>>(WEFT_EXAMPLE_DATA "/digits_images.npy");
  const auto labels = load_npy<Labels>(WEFT_EXAMPLE_DATA "/digits_labels.npy");
  const auto images = [&](index_t first, index_t count) {
    return Images(View<const float, N, 8, 8, 1>(&pixels(first, 0), count) / 16);
  };
  const auto digits = [&](index_t first, index_t count) {
    return Labels(View<const std::int64_t, N>(&labels(first), count));
  };
  const index_t seen = 1200, held_out = labels.size() - seen;
  const Classifier p = train(images(0, seen), digits(0, seen));

  const auto model = qnn::quantize_model(classify, p, images(0, 200));

  const Images unseen = images(seen, held_out);
  const double before = percent_right(classify(p, unseen), digits(seen, held_out));
  const double after = percent_right(model(unseen), digits(seen, held_out));
  std::printf("%s\nheld-out accuracy: %.2f%% in float, %.2f%% in 8 bits\n", model.report().c_str(), before, after);
  return before > 90 && before - after < 1 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
