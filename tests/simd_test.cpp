// The SIMD layer's exact operations, against scalar code.
#include <weft/cpu/simd/simd.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

using namespace weft;
using namespace weft::detail::simd;

namespace {

template <class T>
bool same(T a, T b) {
  return (a != a && b != b) ||
         std::bit_cast<std::array<char, sizeof a>>(a) == std::bit_cast<std::array<char, sizeof a>>(b);
}

/// Edge cases, then seeded values of every magnitude. The count is a multiple of every pack size.
template <class T>
std::vector<T> samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::lowest(), Limits::min(), Limits::max()};
  for (const int small : {0, 1, -1, 2, -2, 3, -3, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128, -129, 256}) {
    values.push_back(static_cast<T>(small));
  }
  if constexpr (std::floating_point<T>) {
    values.insert(values.end(), {Limits::quiet_NaN(), Limits::infinity(), Limits::denorm_min(), 0, 0.5, 1.5, 2.5, 0.25,
                                 0x1p23 - 0.5, 0x1p23 + 1, 0x1p31, 0x1p32, 0x1p63, 0x1p64, T(0x1p52 - 0.5)});
    for (std::size_t i = values.size(), first = i - 15; i-- > first;) values.push_back(-values[i]);
  }
  for (std::mt19937_64 random(1); values.size() < 128;) {
    const auto whole = static_cast<std::int64_t>(random()) >> random() % 64;
    values.push_back(static_cast<T>(static_cast<T>(whole) / (std::floating_point<T> ? 1024 : 1)));
  }
  return values;
}

/// Counts the pairs of samples on which a function of packs and a function of scalars disagree.
template <class T, class Result>
int disagreements(int lanes, void (*packed)(const T*, const T*, Result*), Result (*scalar)(T, T)) {
  const std::vector<T> a = samples<T>();
  int count = 0;
  for (std::size_t turn = 0; turn < a.size(); ++turn) {
    T b[128];
    Result results[128];
    for (std::size_t i = 0; i < a.size(); ++i) b[i] = a[(i + turn) % a.size()];
    for (int i = 0; i < 128; i += lanes) packed(a.data() + i, b + i, results + i);
    for (std::size_t i = 0; i < a.size(); ++i) count += !same(results[i], scalar(a[i], b[i]));
  }
  return count;
}

template <std::floating_point T>
T expected(Opcode op, T a, T b) {
  switch (op) {
    case Opcode::add: return a + b;
    case Opcode::subtract: return a - b;
    case Opcode::multiply: return a * b;
    case Opcode::divide: return a / b;
    case Opcode::remainder: {
      const T rest = std::fmod(a, b);
      return rest == 0 ? std::copysign(T{0}, b) : std::signbit(rest) == std::signbit(b) ? rest : rest + b;
    }
    // Which zero these two give is unspecified, so the test compares them after adding 0.
    case Opcode::minimum: return (a != a || a < b ? a : b) + 0;
    case Opcode::maximum: return (a != a || a > b ? a : b) + 0;
    case Opcode::negate: return -a;
    case Opcode::abs: return std::abs(a);
    case Opcode::sign: return a != a ? a : static_cast<T>((a > 0) - (a < 0));
    case Opcode::sqrt: return std::sqrt(a);
    case Opcode::floor: return std::floor(a);
    case Opcode::ceil: return std::ceil(a);
    default: return std::nearbyint(a);
  }
}

__extension__ using Wide = __int128;

Wide expected_integer(Opcode op, Wide a, Wide b, int width) {
  const auto product = [](Wide x, Wide y) { return static_cast<std::uint64_t>(x) * static_cast<std::uint64_t>(y); };
  const Wide quotient = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
  const int count = b < 0 || b >= width ? 64 : static_cast<int>(b);
  switch (op) {
    case Opcode::add: return a + b;
    case Opcode::subtract: return a - b;
    case Opcode::multiply: return product(a, b);
    case Opcode::divide: return quotient;
    case Opcode::remainder: return b == 0 ? 0 : a - quotient * b;
    case Opcode::power:
      if (b < 0) return a == 1 || a == -1 ? (b % 2 != 0 ? a : 1) : 0;
      return b == 0 ? 1 : product(expected_integer(op, product(a, a), b / 2, width), b % 2 != 0 ? a : 1);
    case Opcode::minimum: return a < b ? a : b;
    case Opcode::maximum: return a > b ? a : b;
    case Opcode::negate: return -a;
    case Opcode::abs: return a < 0 ? -a : a;
    case Opcode::sign: return (a > 0) - (a < 0);
    case Opcode::bit_and: return a & b;
    case Opcode::bit_or: return a | b;
    case Opcode::bit_xor: return a ^ b;
    case Opcode::bit_not: return ~a;
    case Opcode::shift_left: return a << count;
    default: return a >> count;
  }
}

template <std::integral T>
T expected(Opcode op, T a, T b) {
  return static_cast<T>(expected_integer(op, a, b, 8 * sizeof(T)));
}

template <Opcode Op, class T>
T expected_lane(T a, T b) {
  if constexpr (Op >= Opcode::equal) {
    return Op == Opcode::equal ? a == b : Op == Opcode::not_equal ? a != b : Op == Opcode::less ? a < b : a <= b;
  } else {
    return expected(Op, a, b);
  }
}

template <Opcode Op, class T, int N>
void compute_pack(const T* a, const T* b, T* result) {
  using enum Opcode;
  if constexpr (Op >= equal) {
    store(result, detail::simd::select(compute<Op>(load<N>(a), load<N>(b)), splat<N>(T{1}), splat<N>(T{0})));
  } else if constexpr (Op == minimum || Op == maximum) {
    store(result, compute<Op>(load<N>(a), load<N>(b)) + Pack<T, N>{});
  } else if constexpr (Op == negate || Op == abs || Op == sign || Op == bit_not || Op >= sqrt) {
    store(result, compute<Op>(load<N>(a)));
  } else {
    store(result, compute<Op>(load<N>(a), load<N>(b)));
  }
}

void expect_none(int faults, const char* what, int number, int lanes) {
  CHECK_MESSAGE(faults == 0, doctest::String(what), " ", number, ", ", lanes, " lanes");
}

template <class T, int N, Opcode... Ops>
void check_opcodes() {
  (expect_none(disagreements(N, compute_pack<Ops, T, N>, expected_lane<Ops, T>), "opcode", int(Ops), N), ...);
}

template <class T, int N>
void check_exact_opcodes() {
  using enum Opcode;
  check_opcodes<T, N, add, subtract, multiply, divide, remainder, minimum, maximum, negate, abs, sign, equal, not_equal,
                less, less_equal>();
  if constexpr (std::integral<T>) {
    check_opcodes<T, N, power, bit_and, bit_or, bit_xor, bit_not, shift_left, shift_right>();
  } else {
    check_opcodes<T, N, sqrt, floor, ceil, round>();
  }
}

template <class To, class From>
To expected_cast(From value, From) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::floating_point<From> && std::integral<To>) {
    if (value != value) return 0;
    if (value <= static_cast<long double>(Limits::min())) return Limits::min();
    if (value >= static_cast<long double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

template <class From, class To, int N>
void check_cast() {
  const auto packed = [](const From* a, const From*, To* result) { store(result, convert<To>(load<N>(a))); };
  expect_none(disagreements(N, +packed, expected_cast<To, From>), "cast to", int(dtype_of<To>), N);
}

template <class From, class... To>
void check_casts() {
  (check_cast<From, To, native_bytes / (sizeof(From) > sizeof(To) ? sizeof(From) : sizeof(To))>(), ...);
  (check_cast<From, To, 2>(), ...);
}

/// Exactly `count` elements on the heap, so that a sanitizer sees any access past them.
template <class T, int N>
void check_memory() {
  int faults = 0;
  for (int count = 1; count <= N; ++count) {
    std::vector<T> from(static_cast<std::size_t>(count));
    for (int i = 0; i < count; ++i) from.data()[i] = static_cast<T>(index_t{i} + 1);
    const auto loaded = load<N>(from.data(), count);
    T to[N + 2] = {};
    store(to + 1, splat<N>(T{7}), count);
    for (int i = 0; i < N; ++i) faults += loaded[i] != static_cast<T>(i < count ? i + 1 : 0);
    for (int i = 0; i < N + 2; ++i) faults += to[i] != (i >= 1 && i <= count ? 7 : 0);
    for (int i = 0; i < N; ++i) faults += first_lanes<Pack<T, N>>(count)[i] != -(i < count);
  }
  const auto larger = [](auto a, auto b) { return compute<Opcode::maximum>(a, b); };
  const auto sum = [](auto a, auto b) { return compute<Opcode::add>(a, b); };
  faults += fold(opaque(iota<T, N>()), larger) != N - 1;
  faults += fold(fma(iota<T, N>(), splat<N>(T{2}), splat<N>(T{1})), sum) != static_cast<T>(N * N);
  expect_none(faults, "lane bytes", sizeof(T), N);
  if constexpr (N > 2) check_memory<T, N / 2>();
}

template <class Half>
float expected_half(int bits) {
  constexpr int fraction_width = std::same_as<Half, f16> ? 10 : 7;
  constexpr int top = 0x7fff >> fraction_width;
  const int exponent = (bits & 0x7fff) >> fraction_width;
  const int fraction = bits & ((1 << fraction_width) - 1);
  const int significand = fraction + (exponent != 0 ? 1 << fraction_width : 0);
  const float size = exponent == top
                         ? (fraction != 0 ? NAN : INFINITY)
                         : std::ldexp(float(significand), exponent + (exponent == 0) - top / 2 - fraction_width);
  return bits >= 0x8000 ? -size : size;
}

/// Every value loads exactly, and the floats around every midpoint store as the nearest value.
template <class Half, int N>
void check_half() {
  int faults = 0;
  for (int bits = 0; bits < 0x10000; ++bits) {
    auto memory = static_cast<std::uint16_t>(bits);
    auto* const pointer = reinterpret_cast<Half*>(&memory);
    const float value = expected_half<Half>(bits);
    faults += !same(load<N>(pointer, 1)[0], value) + !same(round_to<Half>(splat<N>(value))[N - 1], value);
    if (!std::isfinite(value)) continue;
    const float next = expected_half<Half>(bits + 1);
    const float middle = value + (std::isinf(next) ? value - expected_half<Half>(bits - 1) : next - value) / 2;
    const auto stored = [&](float x) { return store(pointer, splat<N>(x), 1), memory; };
    faults += stored(std::nextafter(middle, value)) != bits;
    faults += stored(middle) != bits + bits % 2;
    faults += stored(std::nextafter(middle, next)) != bits + 1;
  }
  faults += !std::isnan(round_to<Half>(splat<N>(std::bit_cast<float>(0x7f800001)))[0]);
  faults += !std::isinf(round_to<Half>(splat<N>(std::numeric_limits<float>::max()))[0]);
  CHECK(faults == 0);
}

/// A block of memory that holds exactly a rows x columns view with these strides.
struct Strided {
  Strided(int size, index_t rows, index_t columns, index_t down, index_t across) {
    const index_t height = (rows - 1) * down * size;
    const index_t width = (columns - 1) * across * size;
    bytes.resize(static_cast<std::size_t>(std::abs(height) + std::abs(width) + size));
    origin = bytes.data() + (height < 0 ? -height : 0) + (width < 0 ? -width : 0);
  }
  std::vector<std::uint8_t> bytes;
  std::uint8_t* origin;
};

}  // namespace

#define NUMBER_TYPES                                                                                                \
  std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t, \
      float, double

TEST_CASE_TEMPLATE("simd: exact opcodes match scalar code", T, NUMBER_TYPES) {
  check_exact_opcodes<T, native_lanes<T>>();
  check_exact_opcodes<T, 2>();
}

TEST_CASE_TEMPLATE("simd: casts wrap between integers and saturate from floats", T, NUMBER_TYPES) {
  check_casts<T, NUMBER_TYPES>();
}

TEST_CASE_TEMPLATE("simd: partial loads, stores and folds at every pack size", T, std::uint8_t, std::int16_t,
                   std::int32_t, std::int64_t, float, double) {
  check_memory<T, native_lanes<T>>();
}

TEST_CASE_TEMPLATE("simd: 16-bit floats load exactly and round to nearest even", Size, std::integral_constant<int, 2>,
                   std::integral_constant<int, native_lanes<float>>) {
  check_half<f16, Size::value>();
  check_half<bf16, Size::value>();
}

// Among the samples nearly every vector has a lane that sends it down the slow path.
TEST_CASE_TEMPLATE("simd: division is exact beside the multiples of the divisor", T, std::int8_t, std::uint16_t,
                   std::int32_t, std::uint32_t, std::int64_t, std::uint64_t, float, double) {
  constexpr int n = native_lanes<T>, digits = std::numeric_limits<T>::digits;
  std::mt19937_64 random(2);
  const auto below = [&](std::uint64_t bits) {
    const auto size = static_cast<T>(bits == 0 ? 0 : random() >> (64 - bits));
    return random() % 2 == 0 || std::is_unsigned_v<T> ? size : static_cast<T>(-size);
  };
  int faults = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const std::uint64_t bits = random() % (digits + 1), divisor_bits = random() % (bits + 1);
    T a[n], b[n], quotients[n], remainders[n];
    for (int i = 0; i < n; ++i) {
      if constexpr (std::integral<T>) {
        b[i] = below(divisor_bits);
        a[i] = static_cast<T>(Wide{b[i]} * below(bits - divisor_bits) + Wide{random() % 3} - 1);
      } else {
        b[i] = std::ldexp(below(digits), trial % 2 == 0 ? -digits : std::numeric_limits<T>::min_exponent - digits);
        const T multiple = b[i] * below(bits) / 2;
        a[i] = std::nextafter(multiple, multiple * static_cast<T>(random() % 3));
      }
    }
    compute_pack<Opcode::divide, T, n>(a, b, quotients);
    compute_pack<Opcode::remainder, T, n>(a, b, remainders);
    for (int i = 0; i < n; ++i) {
      faults += !same(quotients[i], expected(Opcode::divide, a[i], b[i]));
      faults += !same(remainders[i], expected(Opcode::remainder, a[i], b[i]));
    }
  }
  CHECK(faults == 0);
}

TEST_CASE("simd: splat keeps the sign of zero") { CHECK(std::signbit(splat<4>(-0.0F)[3])); }

TEST_CASE("simd: select takes a mask of another width") {
  constexpr int n = native_lanes<double>;
  const auto by_bytes = select(first_lanes<Pack<std::int8_t, n>>(1), splat<n>(1.0), splat<n>(2.0));
  const auto by_words = select(first_lanes<Pack<double, n>>(1), splat<n>(std::uint8_t{1}), splat<n>(std::uint8_t{2}));
  for (int i = 0; i < n; ++i) CHECK((by_bytes[i] == (i == 0 ? 1 : 2) && by_words[i] == by_bytes[i]));
}

TEST_CASE_TEMPLATE("simd: gather reads only the live lanes", T, std::uint8_t, float, double) {
  constexpr int n = native_lanes<std::int64_t>;
  const std::vector<T> table = samples<T>();
  const T* const base = table.data() + 64;
  int faults = 0;
  for (const std::int64_t step : {0, 1, -1, 5}) {
    for (int count = 1; count <= n; ++count) {
      auto offsets = iota<std::int64_t, n>() * step - 3;
      for (int i = count; i < n; ++i) offsets[i] = std::int64_t{1} << 40;
      const auto values = gather<n>(base, offsets, count);
      for (int i = 0; i < n; ++i) faults += !same<T>(values[i], i < count ? base[offsets[i]] : T{});
    }
  }
  CHECK(faults == 0);
}

TEST_CASE_TEMPLATE("simd: evenly spaced positions are clamped to the row", T, std::uint8_t, float, double) {
  constexpr int n = native_lanes<T>;
  int faults = 0;
  for (const index_t length : {1, 7, 16, 17, 128}) {
    const std::vector<T> all = samples<T>(), row(all.begin(), all.begin() + length);
    for (const index_t step : {3, 4, 8, 16, 17}) {
      for (const index_t first : {-5000, -50, -1, 0, 2, 100, 5000}) {
        for (const int count : {1, n - 1, n}) {
          const auto values = read_clamped<Pack<T, n>, 4>(row.data(), first, step, length - 1, 0, count);
          for (int i = 0; i < count; ++i)
            faults += !same<T>(values[i], row.data()[std::clamp<index_t>(first + i * step, 0, length - 1)]);
        }
      }
    }
  }
  CHECK(faults == 0);
}

TEST_CASE("simd: copy_strided copies between any two layouts and touches nothing else") {
  std::minstd_rand random(1);
  const auto pick = [&](std::initializer_list<index_t> choices) { return choices.begin()[random() % choices.size()]; };
  int faults = 0;
  for (int trial = 0; trial < 6000; ++trial) {
    const int size = static_cast<int>(pick({1, 2, 4, 4, 8}));
    const index_t rows = pick({1, 2, 3, 4, 5, 6, 8, 15, 16, 24, 37, 131});
    const index_t columns = pick({1, 2, 3, 4, 7, 8, 13, 16, 33, 70, 128, 150});
    // The strides of a row-major or column-major layout, with gaps, reversals and, for a source, broadcasts.
    const auto layout = [&](index_t odd_step) {
      const bool by_rows = random() % 2 == 0;
      const index_t inner = pick({1, 1, 1, -1, odd_step});
      const index_t outer = (std::abs(inner) * (by_rows ? columns : rows) + pick({0, 3})) * pick({1, 1, -1});
      return by_rows ? std::pair(outer, inner) : std::pair(inner, outer);
    };
    const auto [from_down, from_across] = layout(pick({0, 0, 2, 3, 5}));
    const auto [to_down, to_across] = layout(2);
    Strided from(size, rows, columns, from_down, from_across);
    Strided actual(size, rows, columns, to_down, to_across);
    Strided wanted(size, rows, columns, to_down, to_across);
    for (std::uint8_t& byte : from.bytes) byte = static_cast<std::uint8_t>(random());
    for (index_t i = 0; i < rows; ++i) {
      for (index_t j = 0; j < columns; ++j) {
        std::memcpy(wanted.origin + (i * to_down + j * to_across) * size,
                    from.origin + (i * from_down + j * from_across) * size, static_cast<std::size_t>(size));
      }
    }
    strided_copies<1 + 2 + 4 + 8>[size](from.origin, from_down, from_across, actual.origin, to_down, to_across, rows,
                                        columns);
    faults += actual.bytes != wanted.bytes;
  }
  CHECK(faults == 0);
}
