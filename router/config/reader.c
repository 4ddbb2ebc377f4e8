#include "router/config/reader.h"

#include "base/buffer.h"
#include "base/edit_distance.h"
#include "base/json.h"

enum { MAX_QUOTED_BYTES = 100, MAX_LISTED_KEYS = 8 };

_Noreturn void config_fail(struct config_reader *reader, size_t offset, const char *format, ...)
{
    struct buffer message = buffer_in(reader->scratch);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    struct str text = buffer_need(&message);
    diag_fail(reader->diag, offset, "%.*s", STR_ARG(text));
    guard_stop(GUARD_STOPPED);
}

void config_warn(struct config_reader *reader, size_t offset, const char *format, ...)
{
    struct buffer message = buffer_in(reader->scratch);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    struct config *config = reader->config;
    struct config_warning warning = { offset, arena_copy(&config->arena, buffer_need(&message)) };
    VEC_PUSH(&config->arena, config->warnings, warning);
}

const char *config_quote(struct arena *arena, struct str text)
{
    struct buffer quoted = buffer_in(arena);
    bool is_long = text.len > MAX_QUOTED_BYTES;
    buffer_append_char(&quoted, '"');
    json_write_escaped(&quoted, (struct str){ str_bytes(text), is_long ? MAX_QUOTED_BYTES : text.len });
    buffer_append(&quoted, is_long ? STR("...\"") : STR("\""));
    buffer_terminate(&quoted);
    return buffer_need(&quoted).ptr;
}

_Noreturn void config_fail_expecting(struct config_reader *reader, const struct config_node *node,
                                     const char *expected, struct str found)
{
    static const char *const kinds[] = {
        [NODE_NULL] = "empty",
        [NODE_SCALAR] = "a single value",
        [NODE_LIST] = "a list",
        [NODE_MAP] = "a mapping",
    };
    struct str subject = reader->path.len > 0 ? reader->path : STR("The config");
    config_fail(reader, node->offset, "%.*s must be %s, but is %s.", STR_ARG(subject), expected,
                found.ptr ? config_quote(reader->scratch, found) : kinds[node->kind]);
}

struct str config_nearest(struct str name, struct config_strings candidates)
{
    struct str nearest = candidates.items[0];
    size_t least = SIZE_MAX;
    VEC_EACH (candidate, candidates) {
        /* A name that lacks only a prefix or a suffix, such as "experimental_", is as near as a typo. */
        bool is_part = name.len > 3 && memmem(candidate.ptr, candidate.len, name.ptr, name.len) != NULL;
        size_t distance = edit_distance(name, candidate);
        if (is_part && distance > 2)
            distance = 2;
        if (distance < least) {
            least = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

_Noreturn void config_fail_unknown_key(struct config_reader *reader, struct config_entry entry,
                                       struct config_strings known)
{
    struct buffer message = buffer_in(reader->scratch);
    buffer_format(&message, "Unknown key %s", config_quote(reader->scratch, entry.key));
    if (reader->path.len > 0)
        buffer_format(&message, " in %.*s", STR_ARG(reader->path));
    struct str nearest = config_nearest(entry.key, known);
    buffer_format(&message, ". Did you mean \"%.*s\"?", STR_ARG(nearest));
    if (known.count > 1 && known.count <= MAX_LISTED_KEYS) {
        VEC_EACH (key, known)
            buffer_format(&message, "%s%.*s", key_index == 0 ? " The keys here are: " : ", ", STR_ARG(key));
        buffer_append_char(&message, '.');
    }
    struct str text = buffer_need(&message);
    config_fail(reader, entry.offset, "%.*s", STR_ARG(text));
}

void config_expect_keys(struct config_reader *reader, const struct config_node *node,
                        struct config_strings known)
{
    if (node->kind != NODE_MAP)
        config_fail_expecting(reader, node, "a mapping", (struct str){ 0 });
    VEC_EACH (entry, node->entries)
        if (!config_strings_contain(known, entry.key))
            config_fail_unknown_key(reader, entry, known);
}

const struct config_node *config_member(const struct config_node *map, struct str key)
{
    if (!map || map->kind != NODE_MAP)
        return NULL;
    VEC_EACH (entry, map->entries) {
        guard_spend(1);
        if (str_equal(entry.key, key))
            return entry.value->kind == NODE_NULL ? NULL : entry.value;
    }
    return NULL;
}
