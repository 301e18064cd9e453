/* Logarithms of factorials, by Stirling's series. The C library's `lgamma` writes to a global, so
 * threads cannot share it. */
#ifndef PT_FACTORIALS_H
#define PT_FACTORIALS_H

#include <stdint.h>

/* log(n!) */
double pt_log_factorial(int64_t n);

/* log(n! / (n - k)!), the falling factorial. It stays accurate where n is far larger than k, and
 * the difference of two log-factorials would cancel to nothing. */
double pt_log_falling_factorial(int64_t n, int64_t k);

#endif
