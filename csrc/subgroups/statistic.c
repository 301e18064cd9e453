#include "subgroups/statistic.h"

#include <math.h>

static double square(double x) {
    return x * x;
}

static bool is_wanted(const sg_population *population, double difference) {
    return difference != 0 && difference * population->direction >= 0;
}

static sg_sums rest_of(const sg_sums *all, const sg_sums *part) {
    return (sg_sums){.n = all->n - part->n,
                     .n_after = all->n_after - part->n_after,
                     .sum = all->sum - part->sum,
                     .sum_after = all->sum_after - part->sum_after,
                     .squares = all->squares - part->squares};
}

/* ---- The population ---- */

sg_sums sg_sums_of_row(const sg_population *population, double value, bool after) {
    double share = value / population->largest, scaled = share * population->unit;
    /* Squares are rounded up, so that no rounding error looks large beside a variance. */
    sg_sums row = {.n = 1, .n_after = after, .squares = (int64_t)(share * scaled) + 1};
    if (population->question == PT_CHANGE_IN_TOTAL) {
        row.excess = (int64_t)(scaled * (after - population->share_after));
        row.magnitude = (int64_t)fabs(scaled);
    } else {
        row.sum = (int64_t)scaled;
        row.sum_after = after * row.sum;
    }
    return row;
}

static double variance_of(const sg_population *population, const sg_sums *rows) {
    if (!rows->n)
        return 0;
    return (double)rows->squares * population->unit / rows->n - square((double)rows->sum / rows->n);
}

sg_population sg_describe(const pt_records *records, const int32_t *rows, int32_t n_rows) {
    sg_population p = {.question = records->question, .direction = records->direction};
    double lowest = INFINITY, highest = -INFINITY, n_nonzero = 0, n_nonzero_after = 0;
    for (int32_t i = 0; i < n_rows; i++) {
        double value = records->values[rows[i]];
        lowest = value < lowest ? value : lowest;
        highest = value > highest ? value : highest;
        n_nonzero += value != 0;
        n_nonzero_after += value != 0 && records->after[rows[i]];
    }
    p.largest = n_nonzero ? fmax(-lowest, highest) : 1;
    p.share_after = n_nonzero ? n_nonzero_after / n_nonzero : 0;
    /* As fine as lets all rows add up within 63 bits, and leaves doubles some digits to spare. */
    p.unit = ldexp(1, 61 - ilogb(fmax(n_rows, 1 << 17)));
    p.lowest = trunc(lowest / p.largest * p.unit);
    p.highest = trunc(highest / p.largest * p.unit);

    sg_sums periods[2] = {{0}, {0}};
    for (int32_t i = 0; i < n_rows; i++) {
        bool after = records->after[rows[i]];
        sg_sums row = sg_sums_of_row(&p, records->values[rows[i]], after);
        sg_add(&periods[after], &row);
    }
    p.all = periods[0];
    sg_add(&p.all, &periods[1]);
    p.mean = (double)p.all.sum / n_rows;
    p.variance = variance_of(&p, &p.all);
    p.variance_gain = variance_of(&p, &periods[1]) - variance_of(&p, &periods[0]);
    return p;
}

/* ---- A mean against the rest's ---- */

/* The Kullback-Leibler divergence of a coin with the chance p from one with the chance q. */
static double divergence(double p, double q) {
    return (p > 0 ? p * log(p / q) : 0) + (p < 1 ? (1 - p) * log((1 - p) / (1 - q)) : 0);
}

/* Hoeffding's bound (1963, Theorem 3) for n values whose sum is `excess` above its expectation. Of
 * all distributions with this variance and this furthest value, one on two points has the heaviest
 * tail, and its bound is a coin's. So for truth values this is the binomial likelihood ratio. */
static double hoeffding(const sg_population *population, double n, double excess) {
    double furthest = excess > 0 ? population->highest : population->lowest;
    double reach = furthest - population->mean, spread = population->variance + square(reach);
    double chance = population->variance / spread;
    return n > 0 && chance < 1
               ? n * divergence(fmin(chance + excess / n * reach / spread, 1), chance)
               : 0;
}

/* What the subgroup has in excess, the rest lacks. */
static double both_parts(const sg_population *population, double n, double excess) {
    return hoeffding(population, n, excess) + hoeffding(population, population->all.n - n, -excess);
}

static double of_mean(const sg_population *population, const sg_sums *inside, double needed) {
    double n = inside->n, n_all = population->all.n;
    double excess = (double)inside->sum - n * population->mean;
    /* A divergence is at most Pearson's chi-squared, which takes no logarithm. */
    if (square(excess) * n_all < needed * population->variance * n * (n_all - n))
        return 0;
    return is_wanted(population, excess) ? both_parts(population, n, excess) : 0;
}

/* Write each value as a mixture of the highest and the lowest, so that these rows amount to n_high
 * of the one and n_low of the other. A subset of them amounts to some (h, l) in the rectangle
 * [0, n_high] x [0, n_low]. While its mean is above the population's, the statistic grows with h
 * and falls with l, so it is greatest at (n_high, 0). Below, it is greatest at (0, n_low). For
 * truth values, that is the estimate of Morishita and Sese (2000). */
static double best_mean(const sg_population *population, const sg_sums *rows) {
    double low = population->lowest, high = population->highest, mean = population->mean;
    if (low == high)
        return 0;
    double n_high = ((double)rows->sum - rows->n * low) / (high - low), n_low = rows->n - n_high;
    return fmax(
        population->direction >= 0 ? both_parts(population, n_high, n_high * (high - mean)) : 0,
        population->direction <= 0 ? both_parts(population, n_low, n_low * (low - mean)) : 0);
}

/* ---- Changes ----
 *
 * If nothing changed, a row's period is like the toss of a coin that says "after" with some chance
 * p. A change is a sum of weight * (after - p) over rows, so its tail can be bounded whatever the
 * weights, and so however skewed the values are. That bound gives the variance of a z-test. */

/* A variance v such that the sum passes `excess` with a chance of at most exp(-excess^2 / 2v), if
 * the weights have this sum of squares and none is larger than `reach`. It is the lesser of two:
 * Kearns and Saul's (1998), which is the true variance if p is 1/2, and Bernstein's, which is close
 * to it if there are many rows. Neither is below the true variance, p (1 - p) squares. */
static double variance_proxy(double p, double squares, double reach, double excess) {
    double tilt = 1 - 2 * p, kearns_saul = tilt == 0 ? 0.25 : tilt / (4 * atanh(tilt));
    return fmin(kearns_saul * squares, p * (1 - p) * squares + reach * fabs(excess) / 3);
}

/* Minus the logarithm of the normal tail beyond z, by Mills' ratio. It grows with z. */
static double normal_tail(double z_squared) {
    const double two_pi = 6.283185307179586;
    return (z_squared + log(fmax(two_pi * z_squared, 1))) / 2;
}

/* No lesser z^2 has a `normal_tail` of `needed`, since the logarithm lies under its tangent at 20,
 * and so under z^2 / 20 + 4. This spares most subgroups a logarithm. */
static double least_z_squared(double needed) {
    return (2 * needed - 4) * (1 / 1.05);
}

static double of_total(const sg_population *population, const sg_sums *inside, double needed) {
    const sg_sums *all = &population->all;
    double p = population->share_after;
    if (p == 0 || p == 1)
        return 0;
    /* Of the change that all rows share, the subgroup is due a part in proportion to its size. So
     * each of its rows has the weight (1 - part) * value, and each other row -part * value. */
    double part = (double)inside->magnitude / (double)all->magnitude;
    double excess = (double)inside->excess - part * (double)all->excess;
    double squares = population->unit * (square(1 - part) * (double)inside->squares +
                                         square(part) * (double)(all->squares - inside->squares));
    if (square(excess) < least_z_squared(needed) * p * (1 - p) * squares ||
        !is_wanted(population, excess))
        return 0;
    return normal_tail(square(excess) / variance_proxy(p, squares, population->unit, excess));
}

/* A subset's excess is the sum over its rows of value * (after - p) - |value| * drift. By the
 * Cauchy-Schwarz inequality, its square is at most the subset's sum of squares times `factors`
 * below. Its variance is at least p (1 - p) (1 - part)^2 times that same sum, which so cancels. A
 * subset has no more rows in either period than these rows have, and no greater part. */
static double best_total(const sg_population *population, const sg_sums *rows) {
    const sg_sums *all = &population->all;
    double p = population->share_after;
    if (p == 0 || p == 1)
        return 0;
    double drift = fabs((double)all->excess) / (double)all->magnitude;
    double part = (double)rows->magnitude / (double)all->magnitude;
    double factors =
        rows->n_after * square(1 - p + drift) + (rows->n - rows->n_after) * square(p + drift);
    return part < 1 ? normal_tail(factors / (p * (1 - p) * square(1 - part))) : INFINITY;
}

/* Rows of both periods. */
typedef struct {
    double n_before, n_after;
    double change;  /* in the mean */
    double squares; /* of the distances from each period's own mean */
} two_samples;

PT_INLINE two_samples samples_of(const sg_population *population, const sg_sums *rows) {
    double n_before = rows->n - rows->n_after, n_after = rows->n_after;
    double before = (double)(rows->sum - rows->sum_after) / n_before;
    double after = (double)rows->sum_after / n_after;
    double squares = (double)rows->squares * population->unit - n_before * square(before) -
                     n_after * square(after);
    return (two_samples){n_before, n_after, after - before, squares > 0 ? squares : 0};
}

/* The variance proxy of these rows' change, if they truly changed as the others did, from which
 * they seem to be `gap` away. */
static double variance_of_change(const sg_population *population, two_samples s, double gap) {
    double p = s.n_after / (s.n_before + s.n_after), size = p * s.n_before;
    /* Take the others' change out of the later values, and centre all on their joint mean. With
     * those as the weights, the sum of weight * (after - p) is size * gap. */
    double proxy = variance_proxy(p, s.squares + size * square(gap),
                                  population->highest - population->lowest, size * gap);
    /* A change that all rows share can widen the spread of one period, as when a rare event becomes
     * common. A few rows may show nothing of that, so it is taken from the population. */
    double gain = population->variance_gain;
    return proxy / square(size) + (gain > 0 ? gain / s.n_after : -gain / s.n_before);
}

static bool has_both_periods(const sg_sums *rows) {
    return rows->n_after > 0 && rows->n_after < rows->n;
}

static double of_change(const sg_population *population, const sg_sums *inside, double needed) {
    sg_sums outside = rest_of(&population->all, inside);
    if (!has_both_periods(inside) || !has_both_periods(&outside))
        return 0;
    two_samples own = samples_of(population, inside), rest = samples_of(population, &outside);
    double gap = own.change - rest.change;
    /* The variance is at least that of the subgroup's own change, squares / (n_before n_after). */
    if (square(gap) * own.n_before * own.n_after < least_z_squared(needed) * own.squares ||
        !is_wanted(population, gap))
        return 0;
    return normal_tail(square(gap) / (variance_of_change(population, own, gap) +
                                      variance_of_change(population, rest, gap)));
}

/* The variance of the change of n rows is at least p (1 - p) gap^2 / size, which is gap^2 / n. So
 * their z^2 is at most n, and a subset has no more rows. */
static double best_change(const sg_sums *rows) {
    return has_both_periods(rows) ? normal_tail(rows->n) : 0;
}

/* ---- Any question ---- */

double sg_statistic(const sg_population *population, const sg_sums *inside, double needed) {
    return population->question == PT_MEAN             ? of_mean(population, inside, needed)
           : population->question == PT_CHANGE_IN_MEAN ? of_change(population, inside, needed)
                                                       : of_total(population, inside, needed);
}

double sg_optimistic_estimate(const sg_population *population, const sg_sums *rows) {
    return population->question == PT_MEAN             ? best_mean(population, rows)
           : population->question == PT_CHANGE_IN_MEAN ? best_change(rows)
                                                       : best_total(population, rows);
}

/* The quick tests of a mean and of a total each compare excess^2 / weight with a threshold. Both
 * the excess and the weight add up over disjoint sets, so by the Cauchy-Schwarz inequality that
 * ratio for a union is at most the sum of the sets' own. A change in the mean does not add up. */
bool sg_some_union_may_reach(const sg_population *population, const sg_sums *sets, int32_t n_sets,
                             double needed) {
    const sg_sums *all = &population->all;
    double ratios = 0, part = 0, p = population->share_after; /* no union has a greater part */
    if (population->question == PT_MEAN) {
        for (const sg_sums *set = sets; set < sets + n_sets; set++) {
            ratios += square((double)set->sum - set->n * population->mean) / (set->n + !set->n);
            part += set->n;
        }
        return ratios >= needed * population->variance * (1 - part / all->n);
    }
    if (population->question == PT_CHANGE_IN_MEAN)
        return true;
    if (p == 0 || p == 1)
        return false;
    double drift = (double)all->excess / (double)all->magnitude;
    for (const sg_sums *set = sets; set < sets + n_sets; set++) {
        double excess = (double)set->excess - drift * (double)set->magnitude;
        ratios += square(excess) / (double)(set->squares + !set->n);
        part += (double)set->magnitude;
    }
    return ratios >= least_z_squared(needed) * p * (1 - p) * population->unit *
                         square(1 - part / (double)all->magnitude);
}
