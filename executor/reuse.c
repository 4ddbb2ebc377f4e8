#include "executor/reuse.h"

#include "base/hash.h"

/* Answers are read again, but all in all no more than this often. */
enum { MAX_REREADINGS = 4 };

/* An entity of the group in hand. */
struct wanted {
    struct hash_entry link;
    struct str representation;
    struct str *values; /* by field; NULL until it has one */
    uint32_t found;
};

struct search {
    struct execution *e;
    const struct program_target *target; /* the group's first */
    const struct program_source *source;
    uint32_t field_count;
    struct hash_table table;
    uint32_t incomplete;
};

static struct wanted *find_wanted(const struct search *s, struct str representation)
{
    uint64_t hash = hash_bytes(representation, 0);
    HASH_TABLE_EACH (wanted, &s->table, hash, struct wanted, link)
        if (str_equal(wanted->representation, representation))
            return wanted;
    return NULL;
}

/* Of a checked object. Empty if it lacks the member. */
static struct str find_value(struct execution *e, const char *at, uint32_t scan)
{
    struct str name = program_bare_key(e->program, e->program->scans.items[scan].key);
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &e->scanner.decoded, &key);
        const char *start = at;
        if (!value || !(at = json_scan_value(value)))
            break;
        e->reread_bytes += (size_t)(at - start);
        if (str_equal(key, name))
            return (struct str){ value, (size_t)(at - value) };
    }
    return STR("");
}

static void take_fields(struct search *s, struct wanted *wanted, const char *object)
{
    struct execution *e = s->e;
    if (!wanted || wanted->found == s->field_count)
        return;
    size_t size = s->field_count * sizeof(struct str);
    if (!wanted->values && (wanted->values = arena_alloc(e->arena, size)))
        memset(wanted->values, 0, size);
    const uint32_t *scans = e->program->indexes.items + s->source->fields.first;
    for (uint32_t i = 0; wanted->values && i < s->field_count; i++) {
        if (scans[i] == PROGRAM_NONE || wanted->values[i].len > 0)
            continue;
        wanted->values[i] = find_value(e, object, scans[i]);
        wanted->found += wanted->values[i].len > 0;
    }
    s->incomplete -= wanted->found == s->field_count;
}

/* By the representation that the object would have. */
static struct wanted *find_by_key(const struct search *s, const char *object)
{
    struct execution *e = s->e;
    const struct program *program = e->program;
    const uint32_t *scan = program->indexes.items + s->source->keys.first;
    e->scratch.len = 0;
    buffer_append(&e->scratch, program_str(program, s->target->opening));
    PROGRAM_EACH (member, program, members, s->target->members) {
        struct str value = find_value(e, object, *scan++);
        if (str_equal(value, STR("null")))
            return NULL;
        buffer_append(&e->scratch, program_str(program, member->key));
        buffer_append(&e->scratch, value);
    }
    buffer_append_char(&e->scratch, '}');
    return find_wanted(s, buffer_str(&e->scratch));
}

static bool goes_on(const struct search *s)
{
    return s->incomplete > 0 &&
           s->e->reread_bytes <= MAX_REREADINGS * s->e->answer_bytes * (s->field_count + 1);
}

/* Whether the object is one that the source means: on the way, one that has the path's next field, and at its
 * end one of the wanted type. */
static bool is_meant(const struct search *s, const struct program_shape *shape, const char *object,
                     uint32_t depth)
{
    const struct program *program = s->e->program;
    if (shape->cases.count == 0)
        return true;
    struct str quoted = find_value(s->e, object, shape->scans.first);
    struct str type = quoted.len >= 2 ? (struct str){ quoted.ptr + 1, quoted.len - 2 } : quoted;
    if (depth == s->source->path.count)
        return str_equal(type, program_str(program, s->target->type_name));
    const struct program_shape *own = program_shape_of_type(program, shape, type);
    return own && program->indexes.items[s->source->path.first + depth] - own->scans.first < own->scans.count;
}

/* `at` is a checked value, within at most `lists` lists. */
static void visit(struct search *s, const struct program_shape *shape, const char *at, uint32_t lists,
                  uint32_t depth)
{
    const struct program *program = s->e->program;
    if (*at == '[' && lists > 0) {
        for (bool more = json_scan_enter(&at, ']'); more && goes_on(s); more = json_scan_next(&at, ']')) {
            visit(s, shape, at, lists - 1, depth);
            at = json_scan_value(at);
        }
    } else if (*at != '{' || !is_meant(s, shape, at, depth)) {
        return;
    } else if (depth == s->source->path.count) {
        take_fields(s, find_by_key(s, at), at);
    } else {
        uint32_t index = program->indexes.items[s->source->path.first + depth];
        const struct program_scan *scan = &program->scans.items[index];
        struct str value = find_value(s->e, at, index);
        if (value.len > 0)
            visit(s, &program->shapes.items[scan->shape], value.ptr, scan->list_depth, depth + 1);
    }
}

/* An earlier entity that was sent with more than its key also stands for one that has only that. */
static struct wanted *find_by_representation(const struct search *s, const struct subgraph_request *request,
                                             uint32_t index)
{
    struct requested_entity entity = execution_entity(s->e, request, index);
    struct wanted *wanted = find_wanted(s, entity.representation);
    if (wanted || entity.key_len + 1 >= entity.representation.len)
        return wanted;
    struct buffer *text = &s->e->scratch;
    text->len = 0;
    buffer_append(text, (struct str){ entity.representation.ptr, entity.key_len });
    buffer_append_char(text, '}');
    return find_wanted(s, buffer_str(text));
}

static bool has_target(const struct execution *e, struct program_range targets, const struct entity *entity)
{
    return (size_t)(entity->first->target - e->program->targets.items) - targets.first < targets.count;
}

/* Beside an error, a null may not be the field's value. */
static void search_request(struct search *s, const struct subgraph_request *request)
{
    const struct program_source *source = s->source;
    if (request->errors || request->pathless_error || request->changes.omissions)
        return;
    uint32_t count = request->entity_count > 0 ? request->entity_count : request->list_count;
    for (uint32_t i = 0; i < count && goes_on(s); i++) {
        const struct entity *entity = &request->lists->entities[i];
        if (!entity->answer || !has_target(s->e, source->targets, entity))
            continue;
        s->e->reread_bytes += entity->len;
        if (source->keys.count > 0)
            visit(s, entity_shape(s->e, entity), entity->answer, 0, 0);
        else
            take_fields(s, find_by_representation(s, request, i), entity->answer);
    }
}

static void restore(const struct search *s, struct subgraph_request *request, uint32_t index,
                    const struct wanted *wanted)
{
    struct execution *e = s->e;
    const struct program_scan *scan =
        e->program->scans.items + e->program->shapes.items[s->target->shape].fields.first;
    size_t size = 1;
    for (uint32_t i = 0; i < s->field_count; i++)
        size += scan[i].key.len + wanted->values[i].len;
    char *json = execution_spend(e, size) ? arena_alloc(e->arena, size + BUFFER_PADDING) : NULL;
    if (!json)
        return;
    char *at = json;
    for (uint32_t i = 0; i < s->field_count; i++)
        at = str_copy(str_copy(at, program_str(e->program, scan[i].key)), wanted->values[i]);
    *json = '{';
    memset(at, 0, 1 + BUFFER_PADDING);
    *at = '}';
    request->reused_count += execution_restore_entity(e, request, index, (struct str){ json, size });
}

/* The entities of a group lie side by side. */
static void reuse_for_group(struct execution *e, struct subgraph_request *request,
                            const struct program_source *source, const struct program_source *end)
{
    const struct program_range targets = e->program->groups.items[source->group].targets;
    const struct entity *entities = request->lists->entities;
    uint32_t first = 0;
    uint32_t count = 0;
    while (first < request->entity_count && !has_target(e, targets, &entities[first]))
        first++;
    while (first + count < request->entity_count && has_target(e, targets, &entities[first + count]))
        count++;
    uint32_t bucket_count = 1;
    while (bucket_count <= count)
        bucket_count *= 2;
    size_t size = count * sizeof(struct wanted) + bucket_count * sizeof(void *);
    struct wanted *wanted = count > 0 ? arena_alloc(e->arena, size) : NULL;
    if (!wanted)
        return;
    memset(wanted, 0, size);
    struct search s = { e, &e->program->targets.items[targets.first], .field_count = source->fields.count,
                        .table = { (void *)(wanted + count), .bucket_count = bucket_count },
                        .incomplete = count };
    for (uint32_t i = 0; i < count; i++) {
        wanted[i].representation = representation_of(request, &entities[first + i]);
        wanted[i].link.hash = hash_bytes(wanted[i].representation, 0);
        hash_table_add_in(&s.table, e->arena, &wanted[i].link); /* which has room */
    }
    for (s.source = source; s.source < end; s.source++)
        for (const struct subgraph_request *earlier = e->fetches[s.source->fetch].first_request; earlier;
             earlier = earlier->next_of_fetch)
            search_request(&s, earlier);
    for (uint32_t i = 0; i < count; i++)
        if (wanted[i].found == s.field_count)
            restore(&s, request, first + i, &wanted[i]);
}

bool reuse_entities(struct execution *e, struct subgraph_request *request)
{
    if (request->changes.repeats > 0 || request->entity_count == 0)
        return false;
    struct program_range sources = fetch_of(e, request)->sources;
    const struct program_source *end = e->program->sources.items + sources.first + sources.count;
    for (const struct program_source *first = end - sources.count, *next = first; first < end; first = next) {
        while (next < end && next->group == first->group)
            next++;
        reuse_for_group(e, request, first, next);
    }
    e->reused_count += request->reused_count;
    return request->entities_left == 0;
}
