/* The kernel's public interface. It works on integer ids and knows nothing of Python.
 *
 * A *problem* is a miner with its input. A *search* runs a problem on worker threads and hands
 * back rows. Constructors borrow their arguments, which must outlive the result, and return NULL
 * when out of memory. Nothing here prints or exits.
 */
#ifndef POLARS_TENSOR_H
#define POLARS_TENSOR_H

/* cffi reads these in this order, so each follows those that it needs. */
// clang-format off
#include "runtime/api.h"
#include "cells/api.h"
#include "cover/api.h"
#include "patterns/api.h"
#include "summary/api.h"
#include "itemsets/api.h"
#include "logs/api.h"
#include "tools/api.h"
#include "subgroups/api.h"
// clang-format on

#endif
