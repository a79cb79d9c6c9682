// Trains a small convolutional network on Fashion-MNIST: fashion_mnist WEIGHTS.safetensors [EPOCHS [FOLDER]]
// Under mpirun each process takes a share of every batch.
#include <omp.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <weft/mpi.hpp>

using namespace weft;

namespace {

constexpr auto N = sym<"N">;
constexpr index_t batch_size = 64;

template <Dim Outputs, Dim... Inputs>
struct Layer {
  Tensor<float, Outputs, Inputs...> weight;
  Tensor<float, Outputs> bias;
  WEFT_FIELDS(weight, bias);
};
/// The names and the shapes of a PyTorch module with these four layers.
struct Network {
  Layer<16, 1, 3, 3> conv1;
  Layer<32, 16, 3, 3> conv2;
  Layer<128, 32 * 7 * 7> hidden;
  Layer<10, 128> output;
  WEFT_FIELDS(conv1, conv2, hidden, output);
};

constexpr auto logits = fn([](auto p, auto pixels) {
  const auto block = [](auto layer, auto x) {
    return relu(max_pool2d(conv2d(x, layer.weight, layer.bias, padding<1>, nhwc), window<2>, nhwc));
  };
  const auto maps = block(p.conv2, block(p.conv1, expand_dims(cast<float>(pixels) / 255, axis<-1>)));
  const auto features = flatten(transpose(maps, axes<0, 3, 1, 2>), axis<1>);
  return dense(relu(dense(features, p.hidden.weight, p.hidden.bias)), p.output.weight, p.output.bias);
});

/// These samples' part of the mean loss of a batch of `total`.
constexpr auto loss = fn([](auto p, auto pixels, auto labels, auto picks, auto total) {
  return cross_entropy(logits(p, take(pixels, picks)), take(labels, picks)) * picks.dim(0_c) / total;
});

constexpr auto count_right = fn(
    [](auto p, auto pixels, auto labels) { return sum(argmax(logits(p, pixels), axis<1>) == cast<index_t>(labels)); });

/// Reads a gzipped IDX file of bytes, whose items have these extents.
template <index_t... Item>
auto read_idx(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw std::runtime_error(path + ": cannot be opened; Debian's dataset-fashion-mnist has it");
  const auto read = [&](void* to, index_t count) {
    const auto bytes = static_cast<std::size_t>(count);
    if (gzfread(to, 1, bytes, file.get()) != bytes) throw std::runtime_error(path + ": is cut short or damaged");
  };
  const auto number = [&] {
    unsigned char bytes[4];
    read(bytes, 4);
    return index_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
  };
  const index_t kind = number(), count = number();
  if (kind != 0x801 + index_t{sizeof...(Item)} || count == 0 || count > 1'000'000 || ((number() != Item) || ...))
    throw std::runtime_error(path + ": is not a file of Fashion-MNIST");
  Tensor<std::uint8_t, dyn, Item...> items(count);
  read(items.data(), items.size());
  return items;
}

struct Samples {
  Tensor<std::uint8_t, dyn, 28, 28> pixels;
  Tensor<std::uint8_t, dyn> labels;

  explicit Samples(const std::string& stem)
      : pixels(read_idx<28, 28>(stem + "-images-idx3-ubyte.gz")), labels(read_idx<>(stem + "-labels-idx1-ubyte.gz")) {
    if (pixels.extent(0) != size()) throw std::runtime_error(stem + ": the images and the labels differ in number");
  }
  index_t size() const { return labels.size(); }
};

double accuracy(const Network& network, const Samples& test) {
  index_t right = 0;
  for (index_t first = 0; first < test.size(); first += batch_size) {
    const index_t count = std::min(batch_size, test.size() - first);
    right += count_right(network, narrow(test.pixels, first, count), narrow(test.labels, first, count)).item();
  }
  return static_cast<double>(right) / static_cast<double>(test.size());
}

void train(const std::string& weights, int epochs, const std::string& folder, int rank, int processes) {
  const Samples samples(folder + "/train"), test(folder + "/t10k");
  if (samples.size() < batch_size || processes > batch_size)
    throw std::runtime_error("too few samples for a batch, or for the processes");
  std::mt19937 random(1);  // every process draws the same numbers
  Network network, gradients;
  for_each_field(network, [&](const auto&, auto& tensor) {
    if (tensor.rank == 1) return;
    const index_t fan_in = tensor.size() / tensor.extent(0);
    std::normal_distribution<float> normal(0, std::sqrt(2.0F / static_cast<float>(fan_in)));
    std::generate_n(tensor.data(), tensor.size(), [&] { return normal(random); });
  });
  auto state = optim::adam_state(network);

  std::vector<index_t> order(static_cast<std::size_t>(samples.size()));
  std::iota(order.begin(), order.end(), 0);
  const index_t steps = samples.size() / batch_size, first = batch_size * rank / processes,
                share = batch_size * (rank + 1) / processes - first;
  const auto picks = [&](index_t step) {
    return View<const index_t, N>(order.data() + step * batch_size + first, share);
  };
  // A session keeps its memory from step to step.
  auto differentiate = value_and_grad(loss).reserve(network, samples.pixels, samples.labels, picks(0), batch_size,
                                                    threads(omp_get_max_threads()));
  std::vector<double> times(static_cast<std::size_t>(steps));
  for (int epoch = 0; epoch < epochs; ++epoch) {
    std::shuffle(order.begin(), order.end(), random);
    for (index_t step = 0; step < steps; ++step) {
      const double start = omp_get_wtime();
      float value = 0;
      assign(std::tie(value, gradients),
             differentiate(network, samples.pixels, samples.labels, picks(step), batch_size));
      mpi::sum(std::tie(value, gradients));
      const double done = static_cast<double>(epoch * steps + step) / static_cast<double>(epochs * steps);
      assign(std::tie(network, state), optim::adam(network, state, gradients, optim::Adam{.rate = 3e-3 * (1 - done)}));
      times[static_cast<std::size_t>(step)] = omp_get_wtime() - start;
      if (rank > 0 || (step % 100 != 0 && (epoch > 0 || step > 10))) continue;
      std::printf("epoch %d  step %3d of %d  loss %.6f\n", epoch + 1, static_cast<int>(step), static_cast<int>(steps),
                  value);
      std::fflush(stdout);
    }
    if (rank > 0) continue;
    std::sort(times.begin(), times.end());
    save_safetensors(weights, network);
    std::printf("epoch %d  test accuracy %.2f%%  %.2f ms a step\n", epoch + 1, 100 * accuracy(network, test),
                1e3 * times[times.size() / 2]);
  }
}

}  // namespace

int main(int count, char** arguments) {
  int rank = 0, processes = 1, threading = 0;
  MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  try {
    const std::string epochs = count > 2 ? arguments[2] : "3";
    if (count < 2 || count > 4 || epochs.empty() || epochs.size() > 4 ||
        epochs.find_first_not_of("0123456789") != std::string::npos || std::stoi(epochs) == 0)
      throw std::runtime_error("usage: fashion_mnist WEIGHTS.safetensors [EPOCHS [FOLDER]], with 1 to 9999 epochs");
    train(arguments[1], std::stoi(epochs), count > 3 ? arguments[3] : "/usr/share/datasets/fashion-mnist", rank,
          processes);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    if (processes > 1) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Finalize();
    return 1;
  }
  MPI_Finalize();
}
