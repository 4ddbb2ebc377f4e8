#include "executor/keys.h"

#include "base/list.h"
#include "base/map.h"
#include "base/utf8.h"

/* Spells a key so that equal keys have equal bytes. */
struct speller {
    struct execution *e;
    struct buffer *out;
    bool is_answer;
    bool is_loose;        /* keys that a database takes to be the same count as equal too */
    bool is_unreliable;   /* a field is null or missing, or of a custom scalar */
    bool is_beyond_ascii; /* and so has more spellings than are known here */
};

/* NULL if `at` is no object, or lacks the member. */
static const char *find_member(struct execution *e, const char *at, struct str name)
{
    const char *start = at;
    const char *found = NULL;
    for (bool more = *at == '{' && json_scan_enter(&at, '}'); more && !found;
         more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &e->scanner.decoded, &key);
        found = value && str_equal(key, name) ? value : NULL;
        at = value ? json_scan_value(value) : NULL;
        execution_spend(e, at ? (size_t)(at - start) : 0);
        start = at;
    }
    return found;
}

/* Latin, Greek and Cyrillic capitals. `towlower` would need a locale, which the image lacks. */
static uint32_t to_lower(uint32_t code)
{
    if ((code >= 'A' && code <= 'Z') || (code >= 0xc0 && code <= 0xde && code != 0xd7) ||
        (code >= 0x391 && code <= 0x3ab) || (code >= 0x410 && code <= 0x42f))
        return code + 0x20;
    if (code >= 0x400 && code <= 0x40f)
        return code + 0x50;
    if ((code >= 0x139 && code <= 0x148) || (code >= 0x179 && code <= 0x17e))
        return code + (code & 1);
    return code >= 0x100 && code <= 0x177 ? code | 1 : code;
}

/* Without case, outer spaces, a UUID's hyphens, or the zeros that pad a number. */
static void spell_loosely(struct str text, struct buffer *out)
{
    text = str_trim(text);
    size_t digits = 0;
    for (size_t i = 0; i < text.len; i++)
        digits += json_is_digit(text.ptr[i]);
    bool has_fraction = digits + 1 == text.len && memchr(text.ptr, '.', text.len);
    bool is_number = has_fraction || digits == text.len;
    if (has_fraction) {
        while (text.ptr[text.len - 1] == '0')
            text.len--;
        text.len -= text.ptr[text.len - 1] == '.';
    }
    while (is_number && text.len > 1 && text.ptr[0] == '0')
        text = (struct str){ text.ptr + 1, text.len - 1 };
    const size_t uuid_length = sizeof "00000000-0000-0000-0000-000000000000" - 1;
    bool is_uuid = text.len == uuid_length;
    uint32_t code;
    for (size_t length; (length = utf8_decode(text, &code));
         text = (struct str){ text.ptr + length, text.len - length }) {
        char bytes[4];
        if (code != '-' || !is_uuid)
            buffer_append(out, (struct str){ bytes, utf8_encode(to_lower(code), bytes) });
    }
}

static void spell_object(struct speller *s, const char *at, const struct program_shape *shape);

/* No UTF-8 text holds the bytes that end a value. */
static void spell_value(struct speller *s, const char *at, const struct program_scan *scan)
{
    if (!at || json_starts_null(at)) {
        s->is_unreliable = true;
        buffer_append_char(s->out, '\xfe');
    } else if (*at == '[') {
        for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
            const char *end = json_scan_value(at);
            if (!end || !execution_spend(s->e, (size_t)(end - at)))
                return;
            spell_value(s, at, scan);
            at = end;
        }
    } else if (scan->shape != PROGRAM_NONE) {
        spell_object(s, at, &s->e->program->shapes.items[scan->shape]);
    } else {
        struct str text = { at, 0 };
        if (*at != '"')
            text.len = (size_t)(json_scan_value(at) - at);
        else if (!json_scan_text(at, &s->e->scanner.decoded, &text))
            return;
        s->is_unreliable |= scan->is_custom;
        for (size_t i = 0; i < text.len; i++)
            s->is_beyond_ascii |= (text.ptr[i] & 0x80) != 0;
        if (s->is_loose)
            spell_loosely(text, s->out);
        else
            buffer_append(s->out, text);
    }
    buffer_append_char(s->out, '\xff');
}

static void spell_object(struct speller *s, const char *at, const struct program_shape *shape)
{
    const struct program *program = s->e->program;
    for (uint32_t i = 0; i < shape->scans.count && execution_spend(s->e, 1); i++) {
        const struct program_scan *scan = &program->scans.items[shape->scans.first + i];
        if (scan->kind == SCAN_KEY)
            spell_value(s,
                        find_member(s->e, at,
                                    s->is_answer ? program_bare_key(program, scan->key)
                                                 : program_str(program, scan->client_key)),
                        scan);
    }
}

bool keys_agree(struct execution *e, const struct subgraph_request *request, const struct entity *entity,
                const char *answer)
{
    struct buffer *out = &e->scratch;
    out->len = 0;
    spell_object(&(struct speller){ .e = e, .out = out }, representation_of(request, entity).ptr,
                 entity_shape(e, entity));
    size_t half = out->len;
    spell_object(&(struct speller){ .e = e, .out = out, .is_answer = true }, answer, entity_shape(e, entity));
    return !out->failed && out->len == 2 * half && memcmp(out->data, out->data + half, half) == 0;
}

bool execution_spell_key(const struct program *program, const struct program_target *target, const char *json,
                         bool is_answer, struct buffer *out)
{
    struct execution e = { .program = program, .scanner.decoded.arena = out->arena, .work_left = INT64_MAX };
    spell_object(&(struct speller){ .e = &e, .out = out, .is_answer = is_answer }, json,
                 &program->shapes.items[target->shape]);
    out->failed |= e.scanner.decoded.failed;
    return out->len > 0 && !memchr(out->data, '\xfe', out->len);
}

struct matching {
    struct execution *e;
    const struct subgraph_request *request;
    struct entity_list *list;
    const char *const *answers;
    struct map types;    /* to an entity of each */
    bool *is_taken;      /* by entity */
    bool *is_unreliable; /* by answer */
    bool is_reordered;
};

/* Empty if the subgraph was not asked for this entity's key. */
static struct str spell_key(const struct matching *m, const char *json, const struct entity *like,
                            struct speller *s)
{
    struct execution *e = m->e;
    s->e = e;
    s->out = &e->scratch;
    e->scratch.len = 0;
    if (like)
        spell_object(s, json, entity_shape(e, like));
    if (execution_is_spent(e))
        guard_stop(GUARD_STOPPED);
    s->is_unreliable |= e->scratch.len == 0;
    if (e->scratch.len > 0)
        buffer_append(&e->scratch, entity_type(e, like));
    return arena_copy(e->arena, buffer_need(&e->scratch));
}

static const struct entity *entity_like(const struct matching *m, const char *answer)
{
    if (map_count(&m->types) == 1)
        return m->list->entities;
    const char *value = find_member(m->e, answer, STR("__typename"));
    struct str name;
    return value && *value == '"' && json_scan_text(value, &m->e->scanner.decoded, &name)
               ? map_get(&m->types, NULL, name)
               : NULL;
}

static void pair(struct matching *m, uint32_t answer, uint32_t entity)
{
    m->list->owners[answer] = &m->list->entities[entity];
    m->is_taken[entity] = true;
}

/* Entities that differ only in what they require have equal keys, and keep their order. */
static void pair_equal_keys(struct matching *m, bool is_loose)
{
    struct arena *arena = m->e->arena;
    struct entity_list *list = m->list;
    struct str *got = ARENA_ARRAY(arena, struct str, list->owner_count);
    for (uint32_t i = 0; i < list->owner_count; i++) {
        struct speller s = { .is_answer = true, .is_loose = is_loose };
        if (list->owners[i] || *m->answers[i] != '{')
            continue;
        got[i] = spell_key(m, m->answers[i], entity_like(m, m->answers[i]), &s);
        m->is_unreliable[i] = s.is_unreliable || s.is_beyond_ascii;
    }

    struct map waiting = { 0 };
    struct entity **next = ARENA_ARRAY(arena, struct entity *, list->count);
    for (uint32_t i = list->count; i-- > 0;) {
        struct entity *entity = &list->entities[i];
        struct speller s = { .is_loose = is_loose };
        struct str sent =
            m->is_taken[i] ? STR("") : spell_key(m, representation_of(m->request, entity).ptr, entity, &s);
        if (s.is_beyond_ascii && i < list->owner_count)
            m->is_unreliable[i] = true;
        if (sent.len == 0)
            continue;
        if (list->owner_count == list->count && str_equal(sent, got[i])) {
            pair(m, i, i);
            continue;
        }
        struct map_entry *entry = map_entry(&waiting, arena, NULL, sent);
        next[i] = entry->value;
        entry->value = entity;
    }
    for (uint32_t i = 0; i < list->owner_count; i++) {
        struct map_entry *entry =
            list->owners[i] || got[i].len == 0 ? NULL : map_entry(&waiting, arena, NULL, got[i]);
        if (!entry || !entry->value)
            continue;
        uint32_t entity = (uint32_t)((struct entity *)entry->value - list->entities);
        entry->value = next[entity];
        pair(m, i, entity);
        m->is_reordered = true;
    }
}

/* A mutation may send one entity twice, and be given it once. */
static void share_answers(struct matching *m)
{
    struct entity_list *list = m->list;
    struct map answered = { 0 };
    for (uint32_t i = 0; i < list->count; i++) {
        struct entity *entity = &list->entities[i];
        struct map_entry *entry =
            map_entry(&answered, m->e->arena, NULL, representation_of(m->request, entity));
        struct entity *twin = entry->value;
        if (m->is_taken[i] || !twin) {
            entry->value = m->is_taken[i] ? entity : NULL;
            continue;
        }
        if (entity->is_taken_over) /* an answer that had to be repaired is read twice */
            continue;
        twin->last->next = entity->first;
        twin->last = entity->last;
        entity->is_answered = entity->is_taken_over = true;
    }
}

static void match(void *context)
{
    struct matching *m = context;
    struct arena *arena = m->e->arena;
    struct entity_list *list = m->list;
    list->owners = ARENA_ARRAY(arena, struct entity *, list->owner_count);
    m->is_unreliable = ARENA_ARRAY(arena, bool, list->owner_count);
    m->is_taken = ARENA_ARRAY(arena, bool, list->count);
    for (uint32_t i = 0; i < list->count; i++)
        map_entry(&m->types, arena, NULL, entity_type(m->e, &list->entities[i]))->value = &list->entities[i];
    if (list->owner_count > list->count)
        return;
    pair_equal_keys(m, false);
    pair_equal_keys(m, true);
    if (list->owner_count != list->count) {
        /* A query may go again, and then each entity that is taken over counts as one to ask for. */
        if (request_has_effects(m->e, m->request))
            share_answers(m);
        return;
    }

    for (uint32_t i = 0; i < list->count; i++)
        if (!list->owners[i] && !m->is_taken[i] &&
            (*m->answers[i] != '{' || (m->is_unreliable[i] && !m->is_reordered)))
            pair(m, i, i);
    /* Each null stands for one of the entities that are left, and it does not matter which. */
    for (uint32_t i = 0, entity = 0; i < list->count; i++) {
        if (list->owners[i] || *m->answers[i] == '{')
            continue;
        while (m->is_taken[entity])
            entity++;
        pair(m, i, entity);
    }
}

bool keys_match(struct execution *e, const struct subgraph_request *request, struct entity_list *list,
                const char *const *answers, uint32_t count)
{
    list->owner_count = count;
    return execution_run_guarded(
        e, match, &(struct matching){ .e = e, .request = request, .list = list, .answers = answers });
}

struct joining {
    struct execution *e;
    const char *at;
    const struct program_shape *shape;
    struct cell_list *list;
    uint32_t *places;
};

static struct str spell_item(struct execution *e, const char *json, const struct program_shape *shape)
{
    e->scratch.len = 0;
    spell_object(&(struct speller){ .e = e, .out = &e->scratch, .is_answer = true }, json, shape);
    return arena_copy(e->arena, buffer_need(&e->scratch));
}

/* An item that has failed in one answer is null there, and goes with one of those that are left over. */
static void join(void *context)
{
    struct joining *j = context;
    struct execution *e = j->e;
    uint32_t count = j->list->count;
    uint32_t *places = ARENA_ARRAY(e->arena, uint32_t, count + 1);
    uint32_t **next = ARENA_ARRAY(e->arena, uint32_t *, count + 1);
    bool *is_taken = ARENA_ARRAY(e->arena, bool, count + 1);
    struct map waiting = { 0 };
    for (uint32_t i = count; i-- > 0;) {
        const struct row *row = cell_row(*cell_value(&j->list->items[i]), j->shape->table);
        struct str key = STR("");
        if (row && cell_state(row->cells[j->shape->origin_cell]) == CELL_ORIGIN) {
            struct str origin = cell_span(row->cells[j->shape->origin_cell]);
            key = spell_item(e, origin.ptr, &e->program->shapes.items[origin.len]);
        }
        struct map_entry *entry = map_entry(&waiting, e->arena, NULL, key);
        next[i] = entry->value;
        entry->value = &places[i];
    }

    uint32_t seen = 0;
    const char *at = j->at;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'), seen++) {
        const char *end = json_scan_value(at);
        if (!end || seen == count)
            return;
        places[seen] = PROGRAM_NONE;
        if (*at == '{') {
            struct map_entry *entry = map_entry(&waiting, e->arena, NULL, spell_item(e, at, j->shape));
            entry = entry->value ? entry : map_entry(&waiting, e->arena, NULL, STR(""));
            if (!entry->value)
                return;
            places[seen] = (uint32_t)((uint32_t *)entry->value - places);
            is_taken[places[seen]] = true;
            entry->value = next[places[seen]];
        }
        at = end;
    }
    for (uint32_t i = 0, left = 0; i < seen; i++) {
        while (places[i] == PROGRAM_NONE && is_taken[left])
            left++;
        places[i] = places[i] == PROGRAM_NONE ? left++ : places[i];
    }
    j->places = at && seen == count ? places : NULL;
}

const uint32_t *keys_join(struct scanner *s, const char *at, const struct program_shape *shape,
                          struct cell_list *list)
{
    struct joining j = { CONTAINER_OF(s, struct execution, scanner), at, shape, list, NULL };
    execution_run_guarded(j.e, join, &j);
    return j.places;
}
