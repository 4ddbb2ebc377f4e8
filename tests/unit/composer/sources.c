#include "tests/unit/composer/sources.h"

static const struct str link = STR_INIT(
    "extend schema @link(url: \"https://specs.apollo.dev/federation/v2.14\", import: [\"@key\", "
    "\"@requires\", "
    "\"@provides\", \"@external\", \"@extends\", \"@shareable\", \"@override\", \"@interfaceObject\", "
    "\"@composeDirective\", \"@context\", \"@fromContext\", \"@cacheTag\", \"@tag\", \"@inaccessible\", "
    "\"@authenticated\", \"@requiresScopes\", \"@policy\", \"@cost\", \"@listSize\"])\n");

void test_sources_read(struct test_sources *sources, struct str text)
{
    *sources = (struct test_sources){ 0 };
    while (text.len > 0 && sources->count < TEST_MAX_SOURCES) {
        struct compose_source *source = &sources->items[sources->count];
        struct buffer *sdl = &sources->texts[sources->count];
        if (str_starts_with(text, STR("FED2"))) {
            buffer_append(sdl, link);
            text = (struct str){ text.ptr + 4, text.len - 4 };
        }
        for (; text.len > 0 && !str_starts_with(text, STR("\n---\n")); text.ptr++, text.len--) {
            if (text.ptr[0] == '^' && !sources->mark.source)
                sources->mark = (struct compose_place){ source, (uint32_t)sdl->len };
            else
                buffer_append_char(sdl, text.ptr[0]);
        }
        if (text.len > 0)
            text = (struct str){ text.ptr + 5, text.len - 5 };
        struct str name = { &"abcdefgh"[sources->count++], 1 };
        *source = (struct compose_source){ name, STR("http://127.0.0.1:1/"), buffer_str(sdl), name };
    }
}

void test_sources_free(struct test_sources *sources)
{
    for (uint32_t i = 0; i < sources->count; i++)
        buffer_free(&sources->texts[i]);
}
