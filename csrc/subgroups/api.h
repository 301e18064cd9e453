/* Subgroup discovery: the conjunctions of conditions whose records differ most from the rest. */
#ifndef PT_SUBGROUPS_API_H
#define PT_SUBGROUPS_API_H

#include "runtime/api.h"

enum { PT_MAX_CONDITIONS = 5 };

/* What is set against the rest: a subgroup's mean, or the change in its mean or in its total. */
typedef enum { PT_MEAN, PT_CHANGE_IN_MEAN, PT_CHANGE_IN_TOTAL } pt_target;

/* A way to part the rows by one column. Row r has the code codes[ids[r]], from 0 to n_codes; the
 * last means that it meets no condition. A *nominal* attribute has a condition for each code, and
 * an *ordinal* one for each range of codes. */
typedef struct {
    const int32_t *ids, *codes;
    int32_t n_codes;
    double price; /* of naming any of its conditions, in nats; never negative */
    /* NULL if nominal. Else [first * n_codes + last] is what that range adds to the price. */
    const double *range_prices;
} pt_attribute;

typedef struct {
    int32_t n_rows, n_attributes;
    const pt_attribute *attributes; /* the nominal ones first, from most codes to fewest */
    const double *values;           /* finite */
    const uint8_t *after;           /* 1 for each row of the later period */
    pt_target question;
    int32_t direction; /* 1 for high, -1 for low, 0 for both */
    int32_t k, max_conditions;
    double base_price; /* which every subgroup pays */
    double least_evidence;
} pt_records;

/* A result row's numbers. Its one list has each condition's attribute, first code and last code. */
enum { PT_SUBGROUP_MINUS_RANK, PT_SUBGROUP_EVIDENCE /* a double's bits */, PT_SUBGROUP_NUMBERS };

pt_problem *pt_subgroups_new(const pt_records *records);

#endif
