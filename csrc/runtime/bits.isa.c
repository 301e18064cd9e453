#include "runtime/bits.h"
