// Random numbers that follow from the seed and from what they are for, so that nothing but a counter has to
// be kept. The generator is Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include "common.cuh"

namespace pleat::fast {

enum class Stream : unsigned { kGaussian, kUniform, kBarostat };

struct RandomWords {
  unsigned at[4];
};

__forceinline__ RandomWords philox(RandomWords words, unsigned key, unsigned second_key) {
  unrolled<10>([&](auto /*round*/) {
    const unsigned long long first = 0xD2511F53ULL * words.at[0];
    const unsigned long long second = 0xCD9E8D57ULL * words.at[2];
    words = {static_cast<unsigned>(second >> 32) ^ words.at[1] ^ key, static_cast<unsigned>(second),
             static_cast<unsigned>(first >> 32) ^ words.at[3] ^ second_key, static_cast<unsigned>(first)};
    key += 0x9E3779B9;
    second_key += 0xBB67AE85;
  });
  return words;
}

__forceinline__ RandomWords random_words(unsigned seed, Stream stream, unsigned long long draw, int atom) {
  return philox({static_cast<unsigned>(atom), static_cast<unsigned>(stream), static_cast<unsigned>(draw),
                 static_cast<unsigned>(draw >> 32)},
                seed, 0);
}

/// Above 0 and below 1.
inline float to_uniform(unsigned word) {
  return (static_cast<float>(word >> 9) + 0.5F) * (1.0F / (1 << 23));
}

__forceinline__ Float3 draw_uniform(unsigned seed, unsigned long long draw, int atom) {
  const RandomWords words = random_words(seed, Stream::kUniform, draw, atom);
  return {to_uniform(words.at[0]), to_uniform(words.at[1]), to_uniform(words.at[2])};
}

/// By the Box-Muller transform.
__forceinline__ Float3 draw_gaussian(unsigned seed, unsigned long long draw, int atom) {
  const RandomWords words = random_words(seed, Stream::kGaussian, draw, atom);
  const auto radius = [](unsigned word) {
    const float uniform = (static_cast<float>(word) + 0.5F) * static_cast<float>(1 / kWholeBox);
    return sqrtf(fmaxf(0, -2 * __logf(uniform)));
  };
  const auto angle = [](unsigned word) { return (to_uniform(word) - 0.5F) * static_cast<float>(2 * kPi); };
  const float first = radius(words.at[0]);
  return {first * __cosf(angle(words.at[1])), first * __sinf(angle(words.at[1])),
          radius(words.at[2]) * __cosf(angle(words.at[3]))};
}

}  // namespace pleat::fast
