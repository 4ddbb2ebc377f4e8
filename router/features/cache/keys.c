/* Makes the keys of entries. A key holds all that an answer may depend on, so that neither a reload nor a
 * wrong guess about a field can make an entry serve where it must not. */
#include "base/json.h"
#include "base/json_scan.h"
#include "router/core/context.h"
#include "router/features/cache/lookup.h"

enum { MAX_IDENTITY_BYTES = 256 << 10, MAX_SEARCHED_PLANS = 16, MAX_VARY_BYTES = 512 };

/* Apollo Router's key has a value for all subgraphs or for one, and one for each operation's name. */
static struct str find_salt(const struct request *request, uint32_t index)
{
    const struct json_value *key = context_find_entry(request, STR("apollo::response_cache::key"));
    if (!key)
        return STR("");
    struct str subgraph = request->worker_state->client->items[index].endpoint->name;
    const struct json_value *own = json_member(json_member(key, STR("subgraphs")), subgraph);
    const struct json_value *parts[] = { own ? own : json_member(key, STR("all")),
                                         json_member(key, request->operation->definition->name.text) };
    struct buffer salt = buffer_in(request->arena);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_append(&salt, parts[i] ? parts[i]->raw : STR(""));
        buffer_append(&salt, parts[i] || i == 0 ? STR("\n") : STR(""));
    }
    return salt.failed ? key->raw : buffer_str(&salt);
}

void lookup_init(struct lookup *lookup)
{
    if (lookup->request)
        lookup->salt = find_salt(lookup->request, lookup->subgraph);
    lookup->identity_bytes_left = MAX_IDENTITY_BYTES;
    lookup->freshness = FRESHNESS_UNLIMITED;
    lookup->vary = lookup->labels = lookup->spelling = lookup->required = lookup->scratch =
        buffer_in(lookup->arena);
}

void keys_write_context(const struct request *request, uint32_t subgraph, struct buffer *out)
{
    const struct private_id *id =
        &cache_settings_for(request->worker_state->generation->subgraph_settings[subgraph])->private_id;
    sharing_add_to_key(out, find_salt(request, subgraph));
    if (id->context_key.ptr)
        sharing_add_to_key(out, context_find(request, id->context_key, request->arena).text);
    out->failed |= request->arena->failed;
}

/* Fields */

struct fingerprint {
    struct digester digester;
    const struct schema *schema;
    uint32_t subgraph;
};

static void add_field_set(struct digester *digester, const struct ast_selection_set *set)
{
    digester_add_number(digester, set ? set->selections.count : 0);
    for (uint32_t i = 0; set && i < set->selections.count; i++) {
        digester_add(digester, set->selections.items[i]->name.text);
        add_field_set(digester, set->selections.items[i]->selection_set);
    }
}

/* What the schema says of a type or a field that decides its value or its tags. */
static bool add_definition(void *context, const struct schema_type *type, const struct schema_field *field)
{
    struct fingerprint *f = context;
    const struct schema_element *element = field ? &field->element : &type->element;
    for (const struct cache_tag *tag = schema_cache_tags(f->schema, element); tag; tag = tag->next)
        digester_add(&f->digester, tag->subgraph == f->subgraph ? tag->format : STR(""));
    if (!field) {
        const struct join_type *join = schema_type_join(type, f->subgraph);
        bool is_entity = type->interface_objects.count > 0;
        VEC_EACH (each, type->joins)
            is_entity |= each->keys.count > 0;
        digester_add_number(&f->digester, is_entity);
        for (uint32_t i = 0; join && i < join->keys.count; i++)
            add_field_set(&f->digester, join->keys.items[i].fields);
        return true;
    }
    digester_add(&f->digester, field->type.named->element.name);
    digester_add_number(&f->digester, (uint64_t)field->type.list_depth << 32 | field->type.non_null);
    VEC_EACH (argument, field->arguments)
        if (argument->default_value)
            digester_add(&f->digester, argument->default_value->text);
    return true;
}

static bool derive_facts(const struct lookup *lookup, struct asked_selection selection, struct str identity,
                         struct field_facts *facts)
{
    const struct config_subgraph *settings = lookup_settings(lookup);
    const struct subgraph *subgraph = selection.schema->subgraphs.items[lookup->subgraph];
    const struct schema_field *field = selection.only ? selection_field(&selection, selection.only) : NULL;
    const struct join_field *join = field ? schema_field_join(field, lookup->subgraph) : NULL;
    *facts = (struct field_facts){
        .policy = sharing_policy_of(settings, selection),
        .field = field,
        .requires_fields = join ? join->requires_fields : NULL,
        .name_hash = hash_bytes(field ? field->element.name : STR(""),
                                (uint64_t)selection.type->index << 32 | lookup->subgraph),
        .type_label = metrics_type_label(selection.type->element.name),
    };
    struct fingerprint f = { .schema = selection.schema, .subgraph = lookup->subgraph };
    digester_start(&f.digester);
    digester_add(&f.digester, subgraph->name);
    digester_add(&f.digester, subgraphs_link(lookup->worker_state->client, lookup->subgraph, lookup->route)
                                  ->endpoint->origin->options.url);
    digester_add(&f.digester, digest_str(&cache_settings_for(settings)->header_rules));
    digester_add(&f.digester, identity);
    digester_add_number(&f.digester, facts->policy.ttl_ms);
    digester_add_number(&f.digester, facts->policy.is_private);
    digester_add_number(&f.digester, lookup_keeps_labels(lookup));
    digester_add_number(&f.digester,
                        facts->policy.has_ttl ? UINT64_MAX : cache_settings_for(settings)->ttl_ms);
    if (!selection_walk(selection, add_definition, &f) || (selection.only && !join))
        return false;
    memcpy(facts->digest, digester_finish(&f.digester).bytes, sizeof facts->digest);
    return true;
}

static void free_facts(void *facts)
{
    memory_free(facts, sizeof(struct field_facts));
}

static bool find_facts(const struct lookup *lookup, struct planned_field *field, struct str identity)
{
    struct cache *known = &lookup_worker(lookup)->identities;
    const struct cache_key key =
        cache_key(NULL, (int)(lookup->route != 0 ? lookup->route : lookup->subgraph), identity, STR(""));
    struct cache_entry *entry = cache_find(known, &key);
    if (entry) {
        field->facts = *(const struct field_facts *)cache_entry_value(entry);
    } else {
        if (!derive_facts(lookup, field->selection, identity, &field->facts))
            return false;
        struct field_facts *copy = memory_alloc(sizeof *copy);
        if (copy) {
            *copy = field->facts;
            entry = cache_add(known, &key, (struct cache_value){ copy, sizeof *copy, free_facts });
        }
    }
    cache_unpin(known, entry);
    return true;
}

/* Audiences */

static void add_header(struct digester *digester, const struct http_header *header)
{
    digester_add(digester, header->name);
    digester_add(digester, header->value);
}

/* Two issuers may give one subject to different people. */
static bool add_private_id(struct digester *digester, const struct lookup *lookup,
                           const struct private_id *source)
{
    const struct caller *caller = lookup->caller;
    struct str id = source->claim.ptr
                        ? caller_claim_text(caller, source->claim)
                        : context_find(lookup->request, source->context_key, lookup->arena).text;
    digester_add(digester, source->claim.ptr ? source->claim : source->context_key);
    digester_add(digester, caller_claim_text(caller, STR("iss")));
    digester_add(digester, id);
    return id.len > 0;
}

const struct digest *lookup_owner(struct lookup *lookup)
{
    if (lookup->owner_state != OWNER_UNKNOWN)
        return lookup->owner_state == OWNER_KNOWN ? &lookup->owner : NULL;
    const struct config_subgraph *settings = lookup_settings(lookup);
    const struct private_id *id = &cache_settings_for(settings)->private_id;
    bool is_by_id = id->claim.ptr || id->context_key.ptr;
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, is_by_id);
    lookup->owner_state = !is_by_id || add_private_id(&digester, lookup, id) ? OWNER_KNOWN : OWNER_NONE;
    uint32_t index = 0;
    for (const struct http_header *header;
         !is_by_id && (header = sharing_next_header(settings, lookup->headers, &index));)
        if (!http_word_is(header->name, STR("cache-control"))) /* so that no-cache renews the entry */
            add_header(&digester, header);
    lookup->owner = digester_finish(&digester);
    return lookup_owner(lookup);
}

bool vary_has(struct str vary, struct str name)
{
    while (vary.len > 0)
        if (str_equal_ignoring_case(str_cut(&vary, ','), name))
            return true;
    return false;
}

static void name_entries(struct lookup *lookup, struct planned_field *field)
{
    const struct audience *audience = &field->audience;
    const struct digest *owner = audience->is_private ? lookup_owner(lookup) : NULL;
    field->has_key = field->facts.policy.ttl_ms > 0 && (owner || !audience->is_private);
    memcpy(field->name.field, field->facts.digest, sizeof field->name.field);
    if (audience->vary.len > 0 || lookup->salt.len > 0) {
        struct digester digester;
        digester_start(&digester);
        digester_add(&digester, lookup->salt);
        digester_add(&digester, owner ? digest_str(owner) : STR(""));
        digester_add(&digester, audience->vary);
        VEC_EACH (header, lookup->headers)
            if (vary_has(audience->vary, header.name))
                add_header(&digester, &header);
        memcpy(field->name.audience, digester_finish(&digester).bytes, sizeof field->name.audience);
    } else if (owner) {
        memcpy(field->name.audience, owner->bytes, sizeof field->name.audience);
    }
    field->name_hash = hash_bytes((struct str){ (const char *)&field->name, sizeof field->name }, 0);
}

/* What has been learnt of an audience is an entry too: a letter for its scope, and then the names. No entity
 * is spelled like this. */
static struct entry_key audience_key(const struct planned_field *field)
{
    struct entry_key key = { .entity = STR("audience") };
    memcpy(key.name.field, field->facts.digest, sizeof key.name.field);
    key.hash = hash_bytes((struct str){ (const char *)key.name.field, sizeof key.name.field }, 1);
    return key;
}

static void recall_audience(struct lookup *lookup, struct planned_field *field)
{
    const struct entry_key key = audience_key(field);
    struct buffer text = buffer_in(lookup->arena);
    struct freshness freshness;
    field->audience.is_private = field->facts.policy.is_private;
    if (lookup->serves && store_read(&key, &freshness, &text) && text.len > 0)
        field->audience = (struct audience){ field->audience.is_private || text.data[0] == 'P',
                                             { text.data + 1, text.len - 1 } };
    name_entries(lookup, field);
}

/* It only narrows: a subgraph that calls a field public for guests and private for members must not have the
 * guests' answer served to members. */
void lookup_narrow_audience(struct lookup *lookup, struct planned_field *field, struct audience audience)
{
    bool is_narrower = audience.is_private > field->audience.is_private;
    for (struct str rest = audience.vary; rest.len > 0 && !is_narrower;)
        is_narrower = !vary_has(field->audience.vary, str_cut(&rest, ','));
    if (!is_narrower)
        return;
    audience.is_private |= field->audience.is_private;
    struct buffer text = buffer_in(lookup->arena);
    buffer_append_char(&text, audience.is_private ? 'P' : '-');
    buffer_append(&text, audience.vary);
    for (struct str rest = field->audience.vary; rest.len > 0;) {
        struct str name = str_cut(&rest, ',');
        if (!vary_has(audience.vary, name))
            buffer_append(&text, (struct str){ name.ptr, name.len + 1 });
    }
    if (text.failed || text.len > MAX_VARY_BYTES) {
        field->has_key = false;
        return;
    }
    field->audience = (struct audience){ audience.is_private, { text.data + 1, text.len - 1 } };
    name_entries(lookup, field);
    const struct entry_key key = audience_key(field);
    store_write(&key, &(struct entry){ .json = buffer_str(&text),
                                       .asked_ns = UINT64_MAX, /* no write outdates it */
                                       .freshness = FRESHNESS_UNLIMITED });
}

/* Plans */

static bool plan_field(struct lookup *lookup, const struct subgraph_request *asked, uint32_t index,
                       struct planned_field *field)
{
    struct buffer *identity = &lookup->scratch;
    identity->len = 0;
    bool is_known = lookup->identity_bytes_left > 0 &&
                    execution_write_identity(lookup->execution, asked, index, field->selection.only,
                                             lookup->identity_bytes_left, identity) &&
                    find_facts(lookup, field, buffer_str(identity));
    lookup->identity_bytes_left = is_known ? lookup->identity_bytes_left - identity->len : 0;
    if (!is_known)
        return false;
    const struct schema_field *definition = field->facts.field;
    if (asked->entity_count == 0 && definition &&
        schema_cache_tags(field->selection.schema, &definition->element)) {
        struct buffer call = buffer_in(lookup->arena);
        buffer_append(&call, buffer_str(identity));
        if (!buffer_terminate(&call))
            return false;
        field->call = strchr(call.data, '.') + 1;
    }
    recall_audience(lookup, field);
    return true;
}

/* Where the answer names the entity's type, that decides which fields it has, so they are kept together. */
static struct entity_plan *make_plan(struct lookup *lookup, const struct subgraph_request *asked,
                                     uint32_t index, const struct requested_entity *entity)
{
    const struct asked_selection selection =
        selection_of_target(lookup->worker_state->generation->schema, lookup->program, entity->target);
    struct program_range scans = selection.shape->fields;
    bool is_whole = selection.shape->cases.count > 0 || scans.count == 0;
    uint32_t count = is_whole ? 1 : scans.count;
    struct entity_plan *plan = arena_alloc(lookup->arena, sizeof *plan);
    struct planned_field *fields = arena_alloc(lookup->arena, count * sizeof *fields);
    if (!plan || !fields)
        return NULL;
    *plan = (struct entity_plan){ entity->target, entity->contexts.ptr,           selection, is_whole,
                                  true,           selection.type ? fields : NULL, count,     lookup->plans };
    for (uint32_t i = 0; i < count && plan->fields; i++) {
        fields[i] = (struct planned_field){ .selection = selection };
        fields[i].selection.only = is_whole ? NULL : &lookup->program->scans.items[scans.first + i];
        if (!plan_field(lookup, asked, index, &fields[i]))
            plan->fields = NULL;
        plan->has_keys &= fields[i].has_key;
    }
    return lookup->plans = plan;
}

static struct entity_plan *find_plan(struct lookup *lookup, const struct subgraph_request *asked,
                                     uint32_t index, const struct requested_entity *entity)
{
    struct entity_plan *plan = lookup->plans;
    for (uint32_t i = 0; plan && (plan->target != entity->target || plan->contexts != entity->contexts.ptr);
         i++)
        plan = i < MAX_SEARCHED_PLANS ? plan->next : NULL;
    plan = plan ? plan : make_plan(lookup, asked, index, entity);
    return plan && plan->fields ? plan : NULL;
}

/* Entities */

static const char *spell_value(struct lookup *lookup, const struct schema_type *type, const char *at);

/* One member, with the comma or the bracket before it. `type` is NULL within a custom scalar. */
static const char *spell_member(struct lookup *lookup, const struct schema_type *type, const char *at,
                                char before)
{
    struct str key;
    if (!(at = json_scan_key(at, &lookup->scratch, &key)))
        return NULL;
    const struct schema *schema = lookup->worker_state->generation->schema;
    const struct schema_field *field =
        type && type_is_composite(type) ? schema_find_field(schema, type, key) : NULL;
    buffer_append_char(&lookup->spelling, before);
    json_write_string(&lookup->spelling, key);
    buffer_append_char(&lookup->spelling, ':');
    return spell_value(lookup, field ? field->type.named : NULL, at);
}

/* Strings get the fewest escapes, and an ID its quotes. To any other type, 1 is not "1". */
static const char *spell_value(struct lookup *lookup, const struct schema_type *type, const char *at)
{
    struct buffer *out = &lookup->spelling;
    if (*at == '{' || *at == '[') {
        char before = *at, closing = *at == '{' ? '}' : ']';
        for (bool more = json_scan_enter(&at, closing); more;
             more = json_scan_next(&at, closing), before = ',') {
            if (closing == ']')
                buffer_append_char(out, before);
            at = closing == ']' ? spell_value(lookup, type, at) : spell_member(lookup, type, at, before);
        }
        if (before != ',')
            buffer_append_char(out, before);
        buffer_append_char(out, closing);
        return at;
    }
    struct str text = { at, 0 };
    const char *end = *at == '"' ? json_scan_text(at, &lookup->scratch, &text) : json_scan_value(at);
    if (!end)
        return NULL;
    if (*at != '"')
        text.len = (size_t)(end - at);
    if (*at == '"' || (type && type->scalar == SCALAR_ID && !json_starts_null(at)))
        json_write_string(out, text);
    else
        buffer_append(out, text);
    return end;
}

/* Nearly always each value is a string without escapes. A colon within a string only costs the slow way. */
static bool is_plainly_spelled(struct str members)
{
    for (size_t i = 0; i < members.len; i++)
        if (members.ptr[i] == '\\' || (members.ptr[i] == ':' && members.ptr[i + 1] != '"'))
            return false;
    return true;
}

/* The members after __typename, each after a comma. */
static bool spell(struct lookup *lookup, struct keyed_entity *entity)
{
    const struct requested_entity *requested = &entity->requested;
    size_t opening = requested->target->opening.len;
    if (requested->key_len < opening)
        return false;
    const char *at = requested->representation.ptr + opening;
    const char *key_end = requested->representation.ptr + requested->key_len;
    entity->spelling = (struct str){ at, requested->representation.len - opening - 1 };
    entity->key_len = requested->key_len - opening;
    if (is_plainly_spelled(entity->spelling))
        return true;
    lookup->spelling.len = 0;
    while (at && *at == ',') {
        at = spell_member(lookup, entity->plan->selection.type, at + 1, ',');
        if (at && at <= key_end)
            entity->key_len = lookup->spelling.len;
    }
    if (!at || !buffer_terminate(&lookup->spelling))
        return false;
    entity->spelling = buffer_str(&lookup->spelling);
    return true;
}

struct keyed_entity lookup_entity(struct lookup *lookup, const struct subgraph_request *asked, uint32_t index)
{
    struct keyed_entity entity = { .requested = execution_entity(lookup->execution, asked, index) };
    if (asked->changes.is_narrowed)
        entity.reused_fields = execution_reused_fields(lookup->execution, asked, index);
    entity.plan = find_plan(lookup, asked, index, &entity.requested);
    if (entity.plan && asked->entity_count > 0 && !spell(lookup, &entity))
        entity.plan = NULL;
    if (entity.plan)
        entity.key_hash = hash_bytes((struct str){ entity.spelling.ptr, entity.key_len }, 0);
    return entity;
}

static bool may_require(const struct ast_selection_set *set, struct str name)
{
    VEC_EACH (selection, set->selections)
        if (selection->kind != AST_FIELD || str_equal(selection->name.text, name) ||
            str_equal(selection->alias.text, name))
            return true;
    return false;
}

/* The key, and of the rest what this field requires. If memory runs out, all of the rest. */
static struct str with_required(struct lookup *lookup, const struct keyed_entity *entity,
                                const struct ast_selection_set *set)
{
    struct buffer *out = &lookup->required;
    out->len = 0;
    buffer_append(out, (struct str){ entity->spelling.ptr, entity->key_len });
    for (const char *at = entity->spelling.ptr + entity->key_len, *end; *at == ','; at = end) {
        struct str name;
        const char *value = json_scan_key(at + 1, &lookup->scratch, &name);
        if (!value || !(end = json_scan_value(value)))
            return entity->spelling;
        if (may_require(set, name))
            buffer_append(out, (struct str){ at, (size_t)(end - at) });
    }
    return out->failed ? entity->spelling : buffer_str(out);
}

struct entry_key lookup_key(struct lookup *lookup, const struct keyed_entity *entity,
                            const struct planned_field *field)
{
    struct entry_key key = { field->name, { entity->spelling.ptr, entity->key_len }, entity->key_hash };
    if (entity->spelling.len > entity->key_len && (field->facts.requires_fields || !field->facts.field)) {
        key.entity = field->facts.field ? with_required(lookup, entity, field->facts.requires_fields)
                                        : entity->spelling;
        key.hash = hash_bytes(key.entity, 0);
    }
    key.hash ^= field->name_hash;
    return key;
}
