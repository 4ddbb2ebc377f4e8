/* Numbers with units, as people write them: 100, 400KiB, 1.5 MB, 500ms, 1m 30s. */
#ifndef ROUTER_CONFIG_QUANTITY_H
#define ROUTER_CONFIG_QUANTITY_H

#include <stdint.h>

#include "base/str.h"

enum quantity_kind { QUANTITY_COUNT, QUANTITY_BYTES, QUANTITY_MILLISECONDS };

/* Rounds a fraction of a byte or of a millisecond up. What is too large becomes UINT64_MAX. */
bool quantity_parse(enum quantity_kind kind, struct str text, uint64_t *value);

#endif
