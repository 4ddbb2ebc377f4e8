/* An ID that passes must lead to one document at Hive's CDN, and to nothing else there. */
#include <stdlib.h>

#include "router/features/hive/documents.h"
#include "tests/fuzz/fuzz.h"

static bool is_plain_segment(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] <= ' ' || (uint8_t)text.ptr[i] > 'z' || strchr("/\\?#%,", text.ptr[i]))
            return false;
    return text.len > 0 && !str_equal(text, STR(".")) && !str_equal(text, STR(".."));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str id = { (const char *)data, size };
    if (!document_id_is_valid(id))
        return 0;
    struct str app = str_cut(&id, '~'), version = str_cut(&id, '~');
    if (size > MAX_ID_BYTES || !is_plain_segment(app) || !is_plain_segment(version) || !is_plain_segment(id))
        abort();
    return 0;
}
