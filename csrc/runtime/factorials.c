#include "runtime/factorials.h"

#include <math.h>

enum { STIRLING_FROM = 20 }; /* from here on, four terms of the series fill a double */

/* What log(n!) has beyond (n + 1/2) log n - n + log(2 pi) / 2. */
static double stirling_error(double n) {
    double square = n * n;
    return (1.0 / 12 - (1.0 / 360 - (1.0 / 1260 - 1.0 / 1680 / square) / square) / square) / n;
}

double pt_log_falling_factorial(int64_t n, int64_t k) {
    double product = 1; /* of the factors that are too small for the series */
    for (; k > 0 && n - k < STIRLING_FROM; k--)
        product *= (double)(n - k + 1);
    if (!k)
        return log(product);
    double top = (double)n, taken = (double)k, rest = (double)(n - k);
    return log(product) + taken * (log(top) - 1) + (rest + 0.5) * log1p(taken / rest) +
           stirling_error(top) - stirling_error(rest);
}

double pt_log_factorial(int64_t n) {
    const double LOG_ROOT_2_PI = 0.9189385332046727, x = (double)n;
    if (n < STIRLING_FROM)
        return pt_log_falling_factorial(n, n);
    return (x + 0.5) * log(x) - x + LOG_ROOT_2_PI + stirling_error(x);
}
