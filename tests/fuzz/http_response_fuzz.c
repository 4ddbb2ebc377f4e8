/* A subgraph's bytes must parse alike however they are split. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/net/http_listing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    http_check_splits(LIST_RESPONSE, (struct str){ (const char *)data, size });
    return 0;
}
