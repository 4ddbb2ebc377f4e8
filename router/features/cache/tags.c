#include "router/features/cache/tags.h"

#include "base/json_scan.h"

enum tag_kind { TAG_SUBGRAPH = 1, TAG_TYPE, TAG_WRITES, TAG_ENTITY, TAG_TEXT };

enum { EVERY_SUBGRAPH = INT32_MAX, MAX_PAYLOAD_DEPTH = 3, MAX_TAG_BYTES = 4 << 20 };

/* FNV-1a, which needs no secret: tags must agree between processes, and a collision only evicts more. It
 * ignores letter case, as many databases do in keys. */
static uint64_t absorb(uint64_t hash, struct str text)
{
    const uint64_t prime = 0x100000001b3U;
    for (size_t i = 0; i < text.len; i++)
        hash = (hash ^ (uint8_t)str_lower_char(text.ptr[i])) * prime;
    return (hash ^ 0xff) * prime;
}

static uint64_t begin_tag(const struct tagger *t, uint32_t subgraph, enum tag_kind kind, struct str name)
{
    return absorb(absorb(0xcbf29ce484222325U + kind, t->schema->subgraphs.items[subgraph]->name), name);
}

static void add(struct tagger *t, uint64_t tag)
{
    tag = (tag ^ tag >> 32) * 0x9e3779b97f4a7c15U;
    tag ^= tag >> 29;
    t->tags->failed |= t->scratch.failed || t->tags->len >= MAX_TAG_BYTES;
    if (!t->tags->failed)
        buffer_append(t->tags, (struct str){ (const char *)&tag, sizeof tag });
}

static void add_of_type(struct tagger *t, uint32_t subgraph, enum tag_kind kind,
                        const struct schema_type *type)
{
    add(t, begin_tag(t, subgraph, kind, type->element.name));
}

void tags_add_subgraph(struct tagger *t)
{
    add(t, begin_tag(t, t->subgraph, TAG_SUBGRAPH, STR("")));
}

/* Tags that differ in case are different ones. */
void tags_add_text(struct tagger *t, struct str text)
{
    if (t->labels && text.len > 0 && http_is_field_value(text))
        buffer_format(t->labels, "3%.*s\n", STR_ARG(text));
    struct digest digest = digest_of(text);
    uint64_t number;
    memcpy(&number, digest.bytes, sizeof number);
    add(t, begin_tag(t, t->subgraph, TAG_TEXT, STR("")) ^ le64toh(number));
}

static bool is_entity(const struct schema_type *type)
{
    VEC_EACH (join, type->joins)
        if (join->keys.count > 0)
            return true;
    return type->interface_objects.count > 0;
}

static bool is_root(const struct tagger *t, const struct schema_type *type)
{
    for (int kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (type == t->schema->roots[kind])
            return true;
    return false;
}

static void walk(struct tagger *t, struct asked_selection selection, selection_visitor *visit)
{
    if (!t->tags->failed && !selection_walk(selection, visit, t))
        t->tags->failed = true;
}

/* Keys */

const char *find_json_member(const char *object, struct str name, struct buffer *scratch)
{
    const char *at = object;
    for (bool more = at && *at == '{' && json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, scratch, &key);
        if (!at || str_equal(key, name))
            return at;
        at = json_scan_value(at);
    }
    return NULL;
}

/* An object of an answer, with the shape that it was asked by; or without a shape, one whose members have
 * their fields' names. */
struct object {
    const struct program *program;
    const struct program_shape *shape;
    const char *json;
};

/* A field that was asked with arguments or directives may not have the key's value. */
static struct object member_of(struct tagger *t, struct object object, struct str name)
{
    if (!object.shape)
        return (struct object){ .json = find_json_member(object.json, name, &t->scratch) };
    struct object found = { object.program, NULL, NULL };
    for (struct answered_field field = { 0 };
         object.json && *object.json == '{' &&
         execution_next_field(t->execution, object.shape, object.json, &field);) {
        const struct program_scan *scan = field.scan;
        bool is_key = scan->kind == SCAN_KEY;
        if (is_key ? !str_equal(program_str(object.program, scan->client_key), name)
                   : scan->call.count > 0 || !str_equal(program_bare_key(object.program, scan->key), name))
            continue;
        found.shape = scan->shape != PROGRAM_NONE ? &object.program->shapes.items[scan->shape] : NULL;
        found.json = field.json.ptr;
        if (is_key || !found.shape)
            break;
    }
    return found;
}

/* A string's content, or any other value as it is written. It lasts until the next use of the scratch. */
static struct str text_of(struct tagger *t, const char *json)
{
    struct str text = { json, 0 };
    if (*json != '"')
        text.len = (size_t)(json_scan_value(json) - json);
    else if (!json_scan_text(json, &t->scratch, &text))
        return STR("");
    return text;
}

static bool absorb_key(struct tagger *t, uint64_t *hash, const struct ast_selection_set *set,
                       struct object object);

static bool absorb_value(struct tagger *t, uint64_t *hash, const struct ast_selection_set *set,
                         struct object value)
{
    if (!value.json || json_starts_null(value.json))
        return false;
    if (*value.json == '[') {
        for (bool more = json_scan_enter(&value.json, ']'); more; more = json_scan_next(&value.json, ']')) {
            if (!absorb_value(t, hash, set, value))
                return false;
            value.json = json_scan_value(value.json);
        }
        return true;
    }
    if (set || *value.json == '{') /* a custom scalar's members come in any order */
        return set && absorb_key(t, hash, set, value);
    *hash = absorb(*hash, text_of(t, value.json));
    return true;
}

/* False if the object lacks some of the key. */
static bool absorb_key(struct tagger *t, uint64_t *hash, const struct ast_selection_set *set,
                       struct object object)
{
    VEC_EACH (selection, set->selections) {
        if (selection->kind != AST_FIELD || selection->arguments.count > 0)
            return false;
        if (str_equal(selection->name.text, STR("__typename")))
            continue;
        *hash = absorb(*hash, selection->name.text);
        if (!absorb_value(t, hash, selection->selection_set, member_of(t, object, selection->name.text)))
            return false;
    }
    return true;
}

/* Adds a tag for each of the subgraph's keys that the object has, and returns their number. */
static uint32_t add_keys(struct tagger *t, const struct schema_type *type, const struct join_type *join,
                         struct object object)
{
    uint32_t count = 0;
    for (uint32_t i = 0; join && object.json && i < join->keys.count; i++) {
        uint64_t hash = begin_tag(t, join->subgraph, TAG_ENTITY, type->element.name);
        if (absorb_key(t, &hash, join->keys.items[i].fields, object)) {
            add(t, hash);
            count++;
        }
    }
    return count;
}

/* @cacheTag */

/* Where the argument's value starts, which is JSON or an enum value; or NULL. */
static const char *find_argument(struct tagger *t, const char *call, struct str name)
{
    while (is_name_character(*call))
        call++;
    for (char before = '('; *call == before; before = ',') {
        struct str own = { ++call, 0 };
        while (is_name_character(own.ptr[own.len]))
            own.len++;
        const char *value = own.ptr + own.len + (own.ptr[own.len] == ':');
        call = value;
        if (*value != '"' && *value != '{' && *value != '[')
            call += strcspn(value, ",)");
        else if (!(call = json_scan_value(value)))
            break;
        if (str_equal(own, name))
            return value;
    }
    t->tags->failed |= !call;
    return NULL;
}

static struct str argument_text(struct tagger *t, const struct schema_field *field, const char *call,
                                struct str path)
{
    struct str name = str_cut(&path, '.');
    const char *json = find_argument(t, call, name);
    if (!json) {
        const struct schema_input *input = schema_find_argument(&field->arguments, name);
        const struct ast_value *value = input ? input->default_value : NULL;
        while (value && path.len > 0)
            value = ast_find(&value->fields, str_cut(&path, '.'));
        return value && value->kind != AST_NULL ? value->text : STR("");
    }
    if (*json != '"' && *json != '{' && *json != '[') {
        struct str word = { json, strcspn(json, ",)") };
        return str_equal(word, STR("null")) ? STR("") : word;
    }
    while (path.len > 0)
        json = find_json_member(json, str_cut(&path, '.'), &t->scratch);
    return json && !json_starts_null(json) ? text_of(t, json) : STR("");
}

/* `field` and `call` are set for a root field, and `object` for an entity. A format that needs a field of the
 * key which the object lacks gives no tag. */
static void add_format(struct tagger *t, struct str format, struct object object,
                       const struct schema_field *field, const char *call)
{
    struct buffer text = { 0 };
    bool is_known = true;
    for (buffer_append(&text, str_cut(&format, '{')); format.len > 0;
         buffer_append(&text, str_cut(&format, '{'))) {
        struct str path = str_trim(str_cut(&format, '}'));
        str_cut(&path, '.');
        if (field) {
            buffer_append(&text, argument_text(t, field, call, path));
            continue;
        }
        struct object value = object;
        while (path.len > 0 && value.json && !json_starts_null(value.json))
            value = member_of(t, value, str_cut(&path, '.'));
        is_known &= value.json != NULL;
        if (value.json && !json_starts_null(value.json))
            buffer_append(&text, text_of(t, value.json));
    }
    t->tags->failed |= text.failed;
    if (is_known)
        tags_add_text(t, buffer_str(&text));
    buffer_free(&text);
}

static void add_formats(struct tagger *t, const struct schema_element *element, struct object object,
                        const struct schema_field *field, const char *call)
{
    for (const struct cache_tag *tag = schema_cache_tags(t->schema, element); tag; tag = tag->next)
        if (tag->subgraph == t->subgraph)
            add_format(t, tag->format, object, field, call);
}

void tags_of_call(struct tagger *t, const struct schema_field *field, const char *call)
{
    add_formats(t, &field->element, (struct object){ 0 }, field, call);
}

/* Entries */

static bool narrow(struct tagger *t, struct asked_selection *selection, const char *json)
{
    if (selection->shape->cases.count == 0)
        return selection->type != NULL;
    const char *name = find_json_member(json, STR("__typename"), &t->scratch);
    return name && selection_narrow(selection, text_of(t, name));
}

static struct object object_of(const struct asked_selection *selection, const char *json)
{
    return (struct object){ selection->program, selection->shape, json };
}

/* Goes through wrappers, such as a connection's edges, as far as the first entities. */
static bool depend_on_writes(void *context, const struct schema_type *type, const struct schema_field *field)
{
    struct tagger *t = context;
    if (!field)
        add_of_type(t, t->subgraph, TAG_WRITES, type);
    VEC_EACH (interface, type->interface_objects)
        add_of_type(t, t->subgraph, TAG_WRITES, interface);
    return !is_entity(type);
}

/* `is_listed` says that the entry depends on all writes to the type already. */
static void hold_identity(struct tagger *t, const struct schema_type *type, struct object object,
                          struct object sent, bool is_listed)
{
    add_of_type(t, t->subgraph, TAG_TYPE, type);
    if (!is_entity(type))
        return;
    add_formats(t, &type->element, sent.json ? sent : object, NULL, NULL);
    const struct join_type *join = schema_type_join(type, t->subgraph);
    if (!is_listed && add_keys(t, type, join, object) + add_keys(t, type, join, sent) == 0)
        add_of_type(t, t->subgraph, TAG_WRITES, type);
}

static void hold_fields(struct tagger *t, const struct asked_selection *selection, const char *json,
                        bool is_listed);

static void hold_value(struct tagger *t, struct asked_selection selection, const char *json, bool is_listed)
{
    if (*json != '{' && !is_listed)
        walk(t, selection, depend_on_writes);
    if (*json == '[') {
        for (bool more = json_scan_enter(&json, ']'); more; more = json_scan_next(&json, ']')) {
            hold_value(t, selection, json, true);
            json = json_scan_value(json);
        }
    } else if (*json == '{') {
        if (!narrow(t, &selection, json)) {
            t->tags->failed = true;
            return;
        }
        hold_identity(t, selection.type, object_of(&selection, json), (struct object){ 0 }, is_listed);
        hold_fields(t, &selection, json, is_listed && !is_entity(selection.type));
    }
}

static void hold_field(struct tagger *t, const struct asked_selection *selection,
                       const struct program_scan *scan, const char *json, bool is_listed)
{
    if (scan->kind != SCAN_OBJECT)
        return;
    const struct schema_field *field = selection_field(selection, scan);
    t->tags->failed |= !field;
    if (field)
        hold_value(t, selection_below(selection, scan, field), json, is_listed);
}

static void hold_fields(struct tagger *t, const struct asked_selection *selection, const char *json,
                        bool is_listed)
{
    for (struct answered_field field = { 0 };
         execution_next_field(t->execution, selection->shape, json, &field);)
        hold_field(t, selection, field.scan, field.json.ptr, is_listed);
}

void tags_of_owner(struct tagger *t, struct asked_selection selection, const char *representation,
                   const char *answer)
{
    const struct schema_type *sent_as = selection.type;
    const struct object sent = { .json = representation };
    tags_add_subgraph(t);
    if (selection.shape->cases.count == 0) {
        hold_identity(t, sent_as, object_of(&selection, answer), sent, false);
        return;
    }
    hold_identity(t, sent_as, (struct object){ 0 }, sent, false);
    if (*answer != '{')
        walk(t, selection, depend_on_writes);
    else if (narrow(t, &selection, answer))
        hold_identity(t, selection.type, object_of(&selection, answer), sent, false);
    else
        t->tags->failed = true;
}

void tags_of_value(struct tagger *t, struct asked_selection selection, const char *json)
{
    if (selection.only)
        hold_field(t, &selection, selection.only, json, false);
    else if (narrow(t, &selection, json))
        hold_fields(t, &selection, json, false);
    else
        t->tags->failed = true;
}

/* Writes */

/* An entry knows an entity by any one of its subgraph's keys, so without all of them the type goes whole. */
static void outdate_at(struct tagger *t, uint32_t subgraph, const struct schema_type *type,
                       struct object object)
{
    for (uint32_t each = 0; each < t->schema->subgraphs.count; each++) {
        const struct join_type *join = schema_type_join(type, each);
        if ((subgraph != EVERY_SUBGRAPH && subgraph != each) || (!join && type->interface_objects.count == 0))
            continue;
        add_of_type(t, each, TAG_WRITES, type);
        if (!object.json || (join && add_keys(t, type, join, object) < join->keys.count))
            add_of_type(t, each, TAG_TYPE, type);
    }
}

/* Without an object, the whole type. An entity is the same one behind each @interfaceObject. */
static void outdate(struct tagger *t, uint32_t subgraph, const struct schema_type *type, struct object object)
{
    if (type_is_abstract(type))
        outdate_at(t, subgraph, type, object);
    VEC_EACH (member, type->possible_types) {
        outdate_at(t, subgraph, member, object);
        VEC_EACH (interface, member->interface_objects)
            if (interface != type)
                outdate_at(t, subgraph, interface, object);
    }
}

static void outdate_type(struct tagger *t, const struct schema_type *type)
{
    if (!is_root(t, type))
        outdate(t, EVERY_SUBGRAPH, type, (struct object){ 0 });
}

/* What a result of this type could have held, had the client asked. */
static void outdate_payload(struct tagger *t, const struct schema_type *type, uint32_t depth)
{
    if (!type_is_composite(type) || is_root(t, type))
        return;
    if (is_entity(type) || type_is_abstract(type) || depth == 0)
        outdate_type(t, type);
    if (!is_entity(type) && depth + 1 < MAX_PAYLOAD_DEPTH)
        VEC_EACH (field, type->fields)
            outdate_payload(t, field->type.named, depth + 1);
}

static bool outdate_selected(void *context, const struct schema_type *type, const struct schema_field *field)
{
    struct tagger *t = context;
    if (!field)
        outdate_type(t, type);
    else if (type == t->schema->roots[OPERATION_MUTATION])
        outdate_payload(t, field->type.named, 0);
    return true;
}

static bool outdate_nearest(void *context, const struct schema_type *type, const struct schema_field *field)
{
    if (!field)
        outdate_type(context, type);
    return !is_entity(type);
}

/* Where a value lies in a mutation's result. Within an entity, objects without keys are parts of that. */
enum position { AT_TOP, IN_PAYLOAD, IN_ENTITY };

static void write_fields(struct tagger *t, const struct asked_selection *selection, const char *json,
                         enum position position);

static void write_object(struct tagger *t, struct asked_selection selection, const char *json,
                         enum position position)
{
    const struct schema_type *type = selection.type;
    if (is_entity(type)) {
        t->has_met_entity = true;
        outdate(t, EVERY_SUBGRAPH, type, object_of(&selection, json));
        write_fields(t, &selection, json, IN_ENTITY);
        return;
    }
    if (position != IN_ENTITY)
        outdate_type(t, type);
    if (position == AT_TOP)
        t->has_met_entity = false;
    write_fields(t, &selection, json, position == IN_ENTITY ? IN_ENTITY : IN_PAYLOAD);
    if (position == AT_TOP && !t->has_met_entity)
        outdate_payload(t, type, 0);
}

/* A null may stand for what has been deleted. */
static void write_value(struct tagger *t, struct asked_selection selection, const char *json,
                        enum position position)
{
    if (*json == '[') {
        for (bool more = json_scan_enter(&json, ']'); more; more = json_scan_next(&json, ']')) {
            write_value(t, selection, json, position);
            json = json_scan_value(json);
        }
    } else if (*json == '{' && narrow(t, &selection, json)) {
        write_object(t, selection, json, position);
    } else if (position != IN_ENTITY || *json == '{') {
        walk(t, selection, outdate_nearest);
        if (position == AT_TOP && selection.type)
            outdate_payload(t, selection.type, 0);
    }
}

static void write_fields(struct tagger *t, const struct asked_selection *selection, const char *json,
                         enum position position)
{
    for (struct answered_field member = { 0 };
         execution_next_field(t->execution, selection->shape, json, &member);) {
        if (member.scan->kind != SCAN_OBJECT)
            continue;
        const struct schema_field *field = selection_field(selection, member.scan);
        t->tags->failed |= !field;
        if (field)
            write_value(t, selection_below(selection, member.scan, field), member.json.ptr, position);
    }
}

void tags_of_write(struct tagger *t, struct asked_selection selection, const char *answer)
{
    bool is_top = selection.type == t->schema->roots[OPERATION_MUTATION];
    if (!answer)
        walk(t, selection, outdate_selected);
    else if (*answer == '{' && narrow(t, &selection, answer))
        write_fields(t, &selection, answer, is_top ? AT_TOP : IN_ENTITY);
}

struct eviction {
    struct tagger *tagger;
    const struct config_subgraph *settings;
};

static bool outdate_evicted(void *context, const struct schema_type *type, const struct schema_field *field)
{
    const struct eviction *eviction = context;
    struct tagger *t = eviction->tagger;
    const struct config_rule *rule = field ? sharing_find_rule(eviction->settings, type, field) : NULL;
    if (field && (!rule || !rule->evicts.items))
        rule = sharing_find_rule(eviction->settings, type, NULL);
    for (uint32_t i = 0; rule && i < rule->evicts.count; i++) {
        const struct schema_type *evicted = schema_find_type(t->schema, rule->evicts.items[i]);
        if (evicted)
            outdate(t, EVERY_SUBGRAPH, evicted, (struct object){ 0 });
    }
    return true;
}

void tags_of_evicted(struct tagger *t, struct asked_selection selection,
                     const struct config_subgraph *settings)
{
    if (settings->cache.rules.count > 0)
        t->tags->failed |= !selection_walk(selection, outdate_evicted, &(struct eviction){ t, settings });
}

void tags_of_invalidated(struct tagger *t, const struct schema_type *type, const char *key)
{
    outdate(t, t->subgraph, type, (struct object){ .json = key });
}
