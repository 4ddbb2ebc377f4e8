#include "router/features/telemetry/variables.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/codec.h"
#include "router/config/quantity.h"

struct str variable_text(struct config_reader *reader, const char *name)
{
    const char *value = getenv(name);
    struct str text = str_from(value ? value : "");
    /* One that was read from a file may have kept its line's end. */
    while (str_ends_with(text, STR("\n")) || str_ends_with(text, STR("\r")))
        text.len--;
    text = str_trim(text);
    return text.len > 0 ? arena_copy(&reader->config->arena, text) : (struct str){ 0 };
}

void variable_ignore(struct config_reader *reader, const char *name, const char *why)
{
    struct str message = arena_format(reader->scratch, "%s is ignored: %s.", name, why);
    VEC_EACH (warning, reader->config->warnings)
        if (str_equal(warning.message, message))
            return;
    config_warn(reader, DIAG_NO_OFFSET, "%s", message.ptr);
}

static int find_word(struct str word, const char *words)
{
    int place = 0;
    for (struct str rest = str_from(words); rest.len > 0; place++)
        if (str_equal_ignoring_case(str_cut(&rest, '|'), word))
            return place;
    return -1;
}

static void ignore_value(struct config_reader *reader, const char *name, struct str value,
                         struct str expected)
{
    struct arena *scratch = reader->scratch;
    variable_ignore(reader, name,
                    arena_format(scratch, "%s is not %s", config_quote(scratch, value), expected.ptr).ptr);
}

int variable_word(struct config_reader *reader, const char *name, const char *words)
{
    struct str word = variable_text(reader, name);
    int place = find_word(word, words);
    if (word.ptr && place < 0)
        ignore_value(reader, name, word, arena_format(reader->scratch, "one of %s", words));
    return place;
}

unsigned variable_words(struct config_reader *reader, const char *name, const char *words)
{
    unsigned named = 0;
    for (struct str rest = variable_text(reader, name); rest.len > 0;) {
        struct str word = str_trim(str_cut(&rest, ','));
        int place = find_word(word, words);
        if (place >= 0)
            named |= 1U << place;
        else if (word.len > 0)
            config_warn(reader, DIAG_NO_OFFSET, "%s in %s is ignored: it is not one of %s.",
                        config_quote(reader->scratch, word), name, words);
    }
    return named;
}

void variable_number(struct config_reader *reader, const char *name, const char *path, uint32_t least,
                     uint32_t *number)
{
    struct str text = variable_text(reader, name);
    uint64_t given;
    if (!text.ptr || (path && config_find(reader->root, path)))
        return;
    if (quantity_parse(QUANTITY_COUNT, text, &given) && given >= least)
        *number = (uint32_t)MIN(given, INT32_MAX);
    else
        ignore_value(reader, name, text, arena_format(reader->scratch, "a whole number from %u", least));
}

static struct str unescape(struct arena *arena, struct str text)
{
    char *room = ARENA_ARRAY(arena, char, text.len + 1);
    size_t length = 0;
    while (text.len > 0)
        room[length++] = percent_take(&text);
    return (struct str){ room, length };
}

struct config_pairs variable_pairs(struct config_reader *reader, const char *name)
{
    struct arena *arena = &reader->config->arena;
    VEC(struct config_pair) pairs = { 0 };
    for (struct str rest = variable_text(reader, name); rest.len > 0;) {
        struct str value = str_trim(str_cut(&rest, ','));
        size_t length = value.len;
        if (length == 0)
            continue;
        struct str key = str_cut(&value, '=');
        if (key.len == 0 || key.len == length || pairs.count == CONFIG_MAX_PAIRS) {
            variable_ignore(reader, name, "it is not a list of at most 128 pairs, such as a=1,b=2");
            return (struct config_pairs){ 0 };
        }
        VEC_PUSH(arena, pairs,
                 (struct config_pair){ unescape(arena, str_trim(key)), unescape(arena, str_trim(value)) });
    }
    return (struct config_pairs){ pairs.items, pairs.count };
}
