// What the C++ tests share. Each test is a program that exits with 1 at its first failure.
#ifndef TESTS_CHECK_HPP
#define TESTS_CHECK_HPP

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "experior.hpp"

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__FILE__, __LINE__, #__VA_ARGS__))

[[noreturn]] inline void fail(const char *file, int line, const char *condition) {
    std::fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    std::exit(EXIT_FAILURE);
}

inline bool near(double found, double expected, double tolerance) { return std::abs(found - expected) <= tolerance; }

// Whether a call failed with this status, and with these words in its message.
inline bool failed(const experior::Result<> &result, experior_status status, const char *words) {
    const bool expected = !result && result.status() == status && std::strstr(result.message(), words);
    if (!expected) std::fprintf(stderr, "status %d: %s\n", result.status(), result.message());
    return expected;
}

#endif
