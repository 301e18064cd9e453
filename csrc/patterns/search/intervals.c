/* The goal's program on intervals, rounded outward so that they always hold the exact value.
 *
 * In exact terms, a number other than 0 over 0 is infinite, and every form that has no value, such
 * as 0 / 0 or infinity less infinity, is 0.
 */
#include "patterns/search/goal.h"

#include <float.h>
#include <math.h>

static const double EXACT_INTEGERS = 0x1p53;

static double smaller(double a, double b) {
    return a < b ? a : b;
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* Holds a value that was rounded to x, also if that overflowed or underflowed. */
static pt_interval around(double x) {
    double finite = larger(smaller(x, DBL_MAX), -DBL_MAX);
    double error = fabs(finite) * 2 * DBL_EPSILON + DBL_MIN;
    return (pt_interval){finite - error, finite + error};
}

static bool is_small_integer(double x) {
    return fabs(x) < EXACT_INTEGERS && x == (double)(int64_t)x;
}

pt_interval pt_integer_interval(pt_range range) {
    double low = (double)range.low, high = (double)range.high;
    return (pt_interval){fabs(low) < EXACT_INTEGERS ? low : around(low).low,
                         fabs(high) < EXACT_INTEGERS ? high : around(high).high};
}

/* Integers stay exact, so that ties between sizes and counts are decided here. */
static pt_interval rounded(double result, double a, double b) {
    bool exact = is_small_integer(result) && is_small_integer(a) && is_small_integer(b);
    return exact ? (pt_interval){result, result} : around(result);
}

static pt_interval sum(double a, double b) {
    return isnan(a + b) ? (pt_interval){-INFINITY, INFINITY} : rounded(a + b, a, b);
}

static pt_interval product(double a, double b) {
    return a == 0 || b == 0 ? (pt_interval){0, 0} : rounded(a * b, a, b);
}

static pt_interval quotient(double a, double b) {
    if (a == 0 || isinf(b))
        return (pt_interval){0, 0};
    if (b == 0)
        return around(a > 0 ? INFINITY : -INFINITY);
    return a / b * b == a ? rounded(a / b, a, b) : around(a / b);
}

/* For an operation that is monotone in each operand while the other is fixed. */
static pt_interval over_corners(pt_interval (*operation)(double, double), pt_interval a,
                                pt_interval b) {
    pt_interval corners[] = {operation(a.low, b.low), operation(a.low, b.high),
                             operation(a.high, b.low), operation(a.high, b.high)};
    for (int i = 1; i < 4; i++)
        corners[0] = (pt_interval){smaller(corners[0].low, corners[i].low),
                                   larger(corners[0].high, corners[i].high)};
    return corners[0];
}

static pt_interval combine(pt_opcode opcode, pt_interval a, pt_interval b) {
    switch (opcode) {
    case PT_ADD:
        return (pt_interval){sum(a.low, b.low).low, sum(a.high, b.high).high};
    case PT_SUBTRACT:
        return (pt_interval){sum(a.low, -b.high).low, sum(a.high, -b.low).high};
    case PT_MULTIPLY:
        return over_corners(product, a, b);
    case PT_DIVIDE:
        if (b.low < 0 && b.high >= 0 && (a.low != 0 || a.high != 0))
            return (pt_interval){-INFINITY, INFINITY};
        return over_corners(quotient, a, b);
    case PT_LESS:
        return (pt_interval){a.high < b.low, a.low < b.high};
    case PT_EQUAL:
        return (pt_interval){a.low == b.high && a.high == b.low,
                             a.low <= b.high && b.low <= a.high};
    case PT_AND:
        return (pt_interval){smaller(a.low, b.low), smaller(a.high, b.high)};
    default:
        return (pt_interval){larger(a.low, b.low), larger(a.high, b.high)};
    }
}

void pt_evaluate(const pt_goal *goal, const pt_range *ranges, pt_interval *stack) {
    for (int32_t i = 0; i < goal->n_instructions; i++) {
        pt_instruction step = goal->program[i];
        if (step.opcode == PT_CONSTANT) {
            *stack++ = (pt_interval){step.below, step.above};
        } else if (step.opcode == PT_MEASURE) {
            const pt_measure *measure = &goal->measures[step.measure];
            pt_range range = ranges[step.measure];
            *stack++ = measure->kind == PT_LOWEST || measure->kind == PT_HIGHEST
                           ? (pt_interval){measure->below[range.low], measure->above[range.high]}
                           : pt_integer_interval(range);
        } else if (step.opcode == PT_NOT) {
            stack[-1] = (pt_interval){1 - stack[-1].high, 1 - stack[-1].low};
        } else {
            stack--;
            stack[-1] = combine(step.opcode, stack[-1], stack[0]);
        }
    }
}
