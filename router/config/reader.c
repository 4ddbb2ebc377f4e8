/* The state of one load: its faults and warnings, and the ways to find and name a node. */
#include "base/buffer.h"
#include "base/json.h"
#include "router/config/setting.h"

enum { MAX_QUOTED_BYTES = 100, MAX_FAULTS = 100, MAX_RUNS = 16 };

/* Expansion spends a step a byte, so this also bounds what aliases of `${file...}` can take. */
enum { MAX_STEPS = 50 * 1000 * 1000 };

struct trial {
    struct config_reader *reader;
    config_work *work;
    const void *context;
};

static void run_trial(void *context)
{
    struct trial *trial = context;
    trial->work(trial->reader, trial->context);
    trial->reader->steps_left = guard_steps_left;
}

/* Gives each fault to the innermost part that holds it. False if no part got one. */
static bool blame_parts(struct config_reader *reader)
{
    bool has_blamed = false;
    VEC_EACH (fault, reader->faults) {
        for (struct str path = fault->path; path.len > 0; path.len--) {
            bool is_whole =
                path.len == fault->path.len || path.ptr[path.len] == '.' || path.ptr[path.len] == '[';
            struct config_part *part = is_whole ? map_get(&reader->parts, NULL, path) : NULL;
            if (part && part->is_strict)
                break;
            if (part && !part->is_left_out) {
                fault->next = part->faults;
                part->faults = fault;
                has_blamed = true;
                break;
            }
        }
    }
    return has_blamed;
}

bool config_is_left_out(const struct config_reader *reader, const char *path)
{
    const struct config_part *part = map_get(&reader->parts, NULL, str_from(path));
    return part && part->is_left_out;
}

bool config_run(struct config_reader *reader, config_work *work, const void *context, struct diag *diag,
                struct buffer *more_faults)
{
    struct arena scratch = { 0 };
    reader->scratch = &scratch;
    enum guard_result result;
    unsigned runs = 0;
    do {
        reader->faults.count = 0;
        reader->path = (struct str){ 0 };
        result = guard_run(MAX_STEPS, run_trial, &(struct trial){ reader, work, context });
    } while ((result == GUARD_DONE || result == GUARD_STOPPED) && ++runs < MAX_RUNS && blame_parts(reader));
    if (result == GUARD_OUT_OF_MEMORY) {
        diag_out_of_memory(diag);
    } else if (result == GUARD_OUT_OF_STEPS) {
        diag_limit(diag, DIAG_NO_OFFSET,
                   "With its aliases, variables and files expanded, the config is too large.");
    } else {
        VEC_EACH (fault, reader->faults) {
            if (fault_index == 0)
                *diag = fault->diag;
            else if (more_faults)
                buffer_append(more_faults, (struct str){ (const char *)&fault->diag, sizeof fault->diag });
        }
    }
    arena_free(&scratch);
    reader->scratch = NULL;
    return result == GUARD_DONE && reader->faults.count == 0;
}

static _Noreturn void give_up(struct config_reader *reader)
{
    reader->steps_left = guard_steps_left;
    guard_stop(GUARD_STOPPED);
}

bool config_try(struct config_reader *reader, config_work *work, const void *context)
{
    struct str path = reader->path;
    enum guard_result result =
        guard_run(guard_steps_left, run_trial, &(struct trial){ reader, work, context });
    if (result != GUARD_DONE && (result != GUARD_STOPPED || reader->faults.count == MAX_FAULTS))
        guard_stop(result);
    guard_steps_left = reader->steps_left;
    reader->path = path;
    return result == GUARD_DONE;
}

__attribute__((format(printf, 3, 0))) static void note_fault(struct config_reader *reader, size_t offset,
                                                             const char *format, va_list arguments)
{
    struct config_fault fault = { .path = reader->path };
    diag_vfail(&fault.diag, offset, format, arguments);
    /* Each alias of a faulty value meets the fault again. */
    VEC_EACH (known, reader->faults)
        if (known->diag.offset == offset && strcmp(known->diag.message, fault.diag.message) == 0)
            return;
    struct config_fault *kept = ARENA_NEW(reader->scratch, struct config_fault);
    *kept = fault;
    VEC_PUSH(reader->scratch, reader->faults, kept);
    struct config_fault **place = &reader->faults.items[reader->faults.count - 1];
    for (; place > reader->faults.items && place[-1]->diag.offset > offset; place--)
        place[0] = place[-1];
    *place = kept;
}

void config_note_fault(struct config_reader *reader, size_t offset, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note_fault(reader, offset, format, arguments);
    va_end(arguments);
    if (reader->faults.count == MAX_FAULTS)
        give_up(reader);
}

_Noreturn void config_fail(struct config_reader *reader, size_t offset, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note_fault(reader, offset, format, arguments);
    va_end(arguments);
    give_up(reader);
}

struct config_warning *config_warn(struct config_reader *reader, size_t offset, const char *format, ...)
{
    struct buffer message = buffer_in(reader->scratch);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&message, format, arguments);
    va_end(arguments);
    struct config *config = reader->config;
    struct config_warning warning = { .offset = offset,
                                      .message = arena_copy(&config->arena, buffer_need(&message)) };
    VEC_PUSH(&config->arena, config->warnings, warning);
    return &config->warnings.items[config->warnings.count - 1];
}

struct str config_cut_key(struct str *path)
{
    if (!str_starts_with(*path, STR("\"")))
        return str_cut(path, '.');
    str_cut(path, '"');
    struct str key = str_cut(path, '"');
    str_cut(path, '.');
    return key;
}

struct str config_path_below(struct config_reader *reader, struct str path, const struct config_node *node,
                             uint32_t index)
{
    if (node->kind == NODE_LIST)
        return arena_format(reader->scratch, "%.*s[%u]", STR_ARG(path), index);
    struct str key = node->entries.items[index].key;
    const char *quoted = config_quote(reader->scratch, key);
    if (key.len == 0 || key.len > MAX_QUOTED_BYTES || strchr(quoted, '\\'))
        key = str_from(quoted);
    return arena_format(reader->scratch, "%.*s%s%.*s", STR_ARG(path), path.len > 0 ? "." : "", STR_ARG(key));
}

struct str config_path_of(struct config_reader *reader, const struct config_node *node)
{
    if (!node->parent)
        return STR("");
    return config_path_below(reader, config_path_of(reader, node->parent), node->parent, node->index);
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
    struct str path = node->parent ? config_path_of(reader, node) : reader->path;
    struct str subject = path.len > 0 ? path : STR("The config");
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

void config_require(struct config_reader *reader, const struct config_node *map, const char *key)
{
    if (!config_find(map, key))
        config_note_fault(reader, map->offset, "%.*s needs \"%s\".", STR_ARG(reader->path), key);
}

bool config_has_fault(const struct config_reader *reader, const char *path)
{
    VEC_EACH (fault, reader->faults)
        if (str_starts_with(fault->path, str_from(path)))
            return true;
    return false;
}

struct str config_checked(struct config_reader *reader, const struct config_node *node, struct str text,
                          bool (*check)(struct str text, struct diag *diag))
{
    struct diag problem;
    if (check(text, &problem))
        return text;
    if (problem.kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    config_fail(reader, node->offset, "%.*s: %s", STR_ARG(reader->path), problem.message);
}

const struct config_entry *config_find_entry(const struct config_node *map, struct str key)
{
    for (uint32_t i = 0; map && map->kind == NODE_MAP && i < map->entries.count; i++) {
        guard_spend(1);
        if (str_equal(map->entries.items[i].key, key))
            return &map->entries.items[i];
    }
    return NULL;
}

static const struct config_node *member_of(const struct config_node *map, struct str key)
{
    const struct config_entry *entry = config_find_entry(map, key);
    return entry && entry->value->kind != NODE_NULL ? entry->value : NULL;
}

const struct config_node *config_find(const struct config_node *node, const char *path)
{
    for (struct str rest = str_from(path); rest.len > 0;)
        node = member_of(node, str_cut(&rest, '.'));
    return node;
}

size_t config_offset(const struct config_node *node, const char *path)
{
    struct str rest = str_from(path);
    for (const struct config_node *member; rest.len > 0 && (member = member_of(node, str_cut(&rest, '.')));)
        node = member;
    return node->offset;
}
