/* It is told the union's types, so unlike the others it goes by a table. It knows that all blocks differ, and
 * takes any string for a value of the enum. */
#include "planner/program.h"
#include "tests/bench/gateways/limit/gateway.h"

enum { CONTENT, LIVE };
enum { BYTES_AHEAD = 1024 };
enum { MAX_BLOCKS = 20000, FIELDS = 5, ID = 0, TYPE_SLOTS = 512, NAME_ROOM = 64, SELECTION_ROOM = 1 << 14 };

struct field {
    char lead[NAME_ROOM]; /* `,"name":` */
    size_t lead_len;
    char kind; /* 's', 'n' or 'b' */
};

struct type {
    char name[NAME_ROOM];
    size_t name_len;
    size_t own_count;            /* the rest come from LIVE */
    uint8_t asked[FIELDS];       /* the order in which the fields are asked for */
    struct field fields[FIELDS]; /* in the client's order */
};

struct block {
    const struct type *type;
    struct str values[FIELDS];
};

struct state {
    struct str id, title, updated_at;
    size_t count;
    struct block blocks[MAX_BLOCKS];
};

static const struct type *types[TYPE_SLOTS];
static struct str openings[2]; /* of the bodies of the fetches */

static const struct type **slot_of(struct str name)
{
    for (uint32_t i = program_key_hash(name);; i++) {
        const struct type **slot = &types[i % TYPE_SLOTS];
        if (!*slot || ((*slot)->name_len == name.len && simd_starts_with(name.ptr, (*slot)->name, name.len)))
            return slot;
    }
}

/* Each argument is a type: its name, how many fields are CONTENT's, and for each field its kind, its name and
 * its place among those that are asked for. Before them come the two openings. */
static void configure(char **arguments)
{
    openings[CONTENT] = str_from(*arguments++);
    openings[LIVE] = str_from(*arguments++);
    for (; *arguments; arguments++) {
        struct str rest = str_from(*arguments);
        struct str name = str_cut(&rest, ' ');
        struct type *type = allocate(sizeof *type);
        type->name_len = (size_t)(put(type->name, name) - type->name);
        type->own_count = (size_t)(*str_cut(&rest, ' ').ptr - '0');
        for (size_t i = 0; i < FIELDS; i++) {
            struct field *field = &type->fields[i];
            field->kind = *str_cut(&rest, ' ').ptr;
            field->lead_len =
                (size_t)(PUT(put(PUT(field->lead, ",\""), str_cut(&rest, ' ')), "\":") - field->lead);
            type->asked[*str_cut(&rest, ' ').ptr - '0'] = (uint8_t)i;
        }
        *slot_of((struct str){ type->name, type->name_len }) = type;
    }
}

static void start(struct job *job)
{
    gateway_fetch(job, CONTENT, STR("content"), put(gateway_begin(job, SELECTION_ROOM), openings[CONTENT]));
}

static ALWAYS_INLINE const char *read_fields(const char *at, struct block *block, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const struct field *field = &block->type->fields[block->type->asked[i]];
        /* An entity's first lead has a brace for its comma. */
        at = expect_value(at + 1, (struct str){ field->lead + 1, field->lead_len - 1 });
        const char *value = at;
        at = field->kind == 's'   ? scan_string(at)
             : field->kind == 'b' ? scan_boolean(at)
                                  : checked(json_scan_number(at));
        block->values[block->type->asked[i]] = (struct str){ value, (size_t)(at - value) };
    }
    return at;
}

static const char *read_page(struct state *state, const char *at)
{
    at = EXPECT(at, "{\"page\":{\"blocks\":");
    state->count = 0;
    FOR_EACH_ITEM (at) {
        struct block *block = &state->blocks[next_index(&state->count, MAX_BLOCKS)];
        at = EXPECT(at, "{\"__typename\":\"");
        simd_prefetch(at + BYTES_AHEAD, 3 * SIMD_CACHE_LINE);
        struct str name = { at, simd_short_length_to(at, '"') };
        if (!(block->type = *slot_of(name)))
            die("an unknown type");
        at = EXPECT(read_fields(at + name.len + 1, block, 0, block->type->own_count), "}");
    }
    at = READ_STRING(at, ",\"id\":", &state->id);
    at = READ_STRING(at, ",\"title\":", &state->title);
    return EXPECT(READ_STRING(at, ",\"updatedAt\":", &state->updated_at), "}}");
}

static struct str name_of(const struct block *block)
{
    return (struct str){ block->type->name, block->type->name_len };
}

static const char *read_data(struct job *job, int number, const char *at)
{
    struct state *state = job->state;
    if (number == CONTENT)
        return read_page(state, at);
    at = EXPECT(at, "{\"_entities\":");
    bool is_first = true;
    for (struct block *block = state->blocks; block < state->blocks + state->count; block++) {
        if (block->type->own_count == FIELDS)
            continue;
        at = checked(next_item(&at, is_first) ? at : NULL);
        is_first = false;
        simd_prefetch(at + BYTES_AHEAD, 2 * SIMD_CACHE_LINE);
        at =
            EXPECT_KEY(read_fields(at, block, block->type->own_count, FIELDS), ",\"id\":", block->values[ID]);
        at = EXPECT(EXPECT_KEY(at, ",\"__typename\":\"", name_of(block)), "\"}");
    }
    return EXPECT(at, "]}");
}

static void fetch_entities(struct job *job)
{
    const struct state *state = job->state;
    char *out = put(gateway_begin(job, SELECTION_ROOM), openings[LIVE]);
    for (const struct block *block = state->blocks; block < state->blocks + state->count; block++)
        if (block->type->own_count < FIELDS)
            out = PUT(PUT_VALUE(PUT_VALUE(out, "{\"__typename\":\"", name_of(block)),
                                "\",\"id\":", block->values[ID]),
                      "},");
    gateway_fetch_entities(job, LIVE, STR("live"), out);
}

static void respond(struct job *job)
{
    const struct state *state = job->state;
    char *out = PUT_VALUE(gateway_begin(job, 0), "{\"data\":{\"page\":{\"id\":", state->id);
    out = PUT_VALUE(out, ",\"title\":", state->title);
    out = PUT(PUT_VALUE(out, ",\"updatedAt\":", state->updated_at), ",\"blocks\":[");
    for (const struct block *block = state->blocks; block < state->blocks + state->count; block++) {
        simd_prefetch(out + BYTES_AHEAD, 3 * SIMD_CACHE_LINE);
        simd_prefetch(block->values[ID].ptr + BYTES_AHEAD, 3 * SIMD_CACHE_LINE);
        out = PUT(PUT_VALUE(out, "{\"__typename\":\"", name_of(block)), "\"");
        for (size_t i = 0; i < FIELDS; i++) {
            const struct field *field = &block->type->fields[i];
            out = put_padded(put_padded(out, field->lead, field->lead_len), block->values[i].ptr,
                             block->values[i].len);
        }
        out = PUT(out, "},");
    }
    gateway_respond(job, PUT(close_list(out), "}}}"));
}

static void proceed(struct job *job, int number)
{
    if (number == CONTENT)
        fetch_entities(job);
    else
        respond(job);
}

const struct workload blocks_workload = { "blocks", sizeof(struct state),  start, read_data,
                                          proceed,  .configure = configure };
