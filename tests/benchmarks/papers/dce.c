/* A plain DCE (Georgii, Tsuda and Schoelkopf, 2011), as Cerf and Meira describe it: every
 * sub-tensor whose mean degree reaches a threshold, by reverse search.
 *
 * A pattern's parent lacks its label of least weight, among the dimensions that have two labels or
 * more. That label weighs no more than its dimension's mean, so the parent is at least as dense.
 * Every dense pattern thus descends from one dense cell, along one path. */

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { MAX_DIMS = 4, MAX_LENGTH = 64, CLOCK_PERIOD = 4096 };
enum { PLAIN, FILTERED, N_VARIANTS };

/* The sum of the degrees in each label's slice of a pattern, for labels outside it too. */
typedef struct {
    int64_t of[MAX_DIMS][MAX_LENGTH];
} weights;

typedef struct {
    const int64_t *degrees;
    int n_dims, length, min_size;
    int64_t threshold;
    int strides[MAX_DIMS];
    int sizes[MAX_DIMS];
    int labels[MAX_DIMS][MAX_LENGTH];
    bool chosen[MAX_DIMS][MAX_LENGTH];
    int64_t *counts;
    uint8_t *covered;
    clock_t deadline;
    uint64_t n_visits;
    bool capped;
} search;

static int64_t count_cells(const search *s) {
    int64_t n_cells = 1;
    for (int dim = 0; dim < s->n_dims; dim++)
        n_cells *= s->sizes[dim];
    return n_cells;
}

/* Sums over the pattern's labels in the dimensions of the mask `open`; `cell` fixes the others. */
static int64_t sum_over(const search *s, unsigned open, int cell) {
    if (!open)
        return s->degrees[cell];
    int dim = __builtin_ctz(open);
    int64_t sum = 0;
    for (int i = 0; i < s->sizes[dim]; i++)
        sum += sum_over(s, open & (open - 1), cell + s->labels[dim][i] * s->strides[dim]);
    return sum;
}

/* What two labels of different dimensions share. */
static int64_t shared_weight(const search *s, int dim, int label, int other_dim, int other) {
    unsigned open = (1u << s->n_dims) - 1 - (1u << dim) - (1u << other_dim);
    return sum_over(s, open, label * s->strides[dim] + other * s->strides[other_dim]);
}

/* Whether the label, once added, would be the lightest. Ties go to the first. */
static bool makes_child(const search *s, const weights *w, int dim, int label) {
    int64_t weight = w->of[dim][label];
    for (int i = 0; i < s->sizes[dim]; i++) {
        int other = s->labels[dim][i];
        if (w->of[dim][other] < weight + (other < label))
            return false;
    }
    for (int other_dim = 0; other_dim < s->n_dims; other_dim++) {
        if (other_dim == dim || s->sizes[other_dim] == 1)
            continue;
        for (int i = 0; i < s->sizes[other_dim]; i++) {
            int other = s->labels[other_dim][i];
            int64_t grown =
                w->of[other_dim][other] + shared_weight(s, dim, label, other_dim, other);
            if (grown < weight + (other_dim < dim))
                return false;
        }
    }
    return true;
}

static void grow_weights(const search *s, weights *w, int dim, int label) {
    for (int other_dim = 0; other_dim < s->n_dims; other_dim++)
        if (other_dim != dim)
            for (int other = 0; other < s->length; other++)
                w->of[other_dim][other] += shared_weight(s, dim, label, other_dim, other);
}

static void cover(search *s, unsigned variants, int dim, int cell) {
    if (dim == s->n_dims) {
        s->covered[cell] |= (uint8_t)variants;
        return;
    }
    for (int i = 0; i < s->sizes[dim]; i++)
        cover(s, variants, dim + 1, cell + s->labels[dim][i] * s->strides[dim]);
}

/* A mask of the variants that report the pattern. The filter wants each slice dense too. */
static unsigned reporting_variants(const search *s, const weights *w, int64_t n_cells) {
    for (int dim = 0; dim < s->n_dims; dim++)
        if (s->sizes[dim] < s->min_size)
            return 0;
    for (int dim = 0; dim < s->n_dims; dim++)
        for (int i = 0; i < s->sizes[dim]; i++)
            if (w->of[dim][s->labels[dim][i]] * s->sizes[dim] < s->threshold * n_cells)
                return 1u << PLAIN;
    return 1u << PLAIN | 1u << FILTERED;
}

/* Returns a mask of the variants that reported this pattern or a descendant. */
static unsigned visit(search *s, const weights *w, int64_t total) {
    if (++s->n_visits % CLOCK_PERIOD == 0 && clock() > s->deadline)
        s->capped = true;
    int64_t n_cells = count_cells(s);
    unsigned below = 0;
    for (int dim = 0; dim < s->n_dims; dim++) {
        int64_t needed = s->threshold * (n_cells + n_cells / s->sizes[dim]) - total;
        for (int label = 0; label < s->length && !s->capped; label++) {
            if (w->of[dim][label] < needed || s->chosen[dim][label] ||
                !makes_child(s, w, dim, label))
                continue;
            weights child = *w;
            grow_weights(s, &child, dim, label);
            s->labels[dim][s->sizes[dim]++] = label;
            s->chosen[dim][label] = true;
            below |= visit(s, &child, total + w->of[dim][label]);
            s->chosen[dim][label] = false;
            s->sizes[dim]--;
        }
    }
    unsigned here = reporting_variants(s, w, n_cells);
    for (int variant = 0; variant < N_VARIANTS; variant++)
        s->counts[variant] += here >> variant & 1;
    /* A reported descendant has covered these cells already. */
    if (here & ~below)
        cover(s, here, 0, 0);
    return here | below;
}

static void visit_cell(search *s, int cell) {
    weights w = {0};
    for (int dim = 0; dim < s->n_dims; dim++) {
        int own = cell / s->strides[dim] % s->length;
        s->sizes[dim] = 1;
        s->labels[dim][0] = own;
        for (int label = 0; label < s->length; label++) {
            s->chosen[dim][label] = label == own;
            w.of[dim][label] = s->degrees[cell + (label - own) * s->strides[dim]];
        }
    }
    visit(s, &w, s->degrees[cell]);
}

/* Mines a cubic tensor in C order. For each variant, adds its patterns to `counts` and sets its bit
 * in `covered` on their cells. Returns false if `seconds` of CPU time did not suffice. */
bool dce(const int64_t *degrees, int n_dims, int length, int64_t threshold, int min_size,
         double seconds, int64_t *counts, uint8_t *covered) {
    search s = {.degrees = degrees,
                .n_dims = n_dims,
                .length = length,
                .min_size = min_size,
                .threshold = threshold,
                .counts = counts,
                .covered = covered,
                .deadline = clock() + (clock_t)(seconds * CLOCKS_PER_SEC)};
    int n_cells = 1;
    for (int dim = n_dims - 1; dim >= 0; dim--) {
        s.strides[dim] = n_cells;
        n_cells *= length;
    }
    for (int cell = 0; cell < n_cells && !s.capped; cell++)
        if (degrees[cell] >= threshold)
            visit_cell(&s, cell);
    return !s.capped;
}
