#include "router/features/merging/merger.h"

#include "base/json.h"
#include "base/json_scan.h"
#include "base/map.h"
#include "base/utf8.h"
#include "executor/execution.h"
#include "router/core/sharing.h"
#include "schema/language/parser.h"
#include "schema/language/printer.h"

#define TAGS_KEY "apolloEntityCacheTags"

enum { MAX_QUERY_DEPTH = 4096 };

struct merged_entity {
    const struct json_value *representation;
    const struct program *program;
    const struct program_target *target;
    struct str answer; /* empty if there is none */
    VEC(const struct json_value *) errors;
    const struct json_value *tags;
};

struct merged_list {
    struct str key; /* in the answer to one fetch of the form */
    VEC(struct merged_entity *) entities;
    VEC(struct str) answers;
    bool is_in_order;
};

struct form {
    struct form *next;
    const struct json_value *body; /* of its first fetch */
    struct str suffix;             /* of its names, where there are several forms */
    VEC(struct merged_list *) lists;
};

static const struct json_value *parse(struct arena *arena, struct str json)
{
    const struct json_value *value = json_parse(arena, json, JSON_SCAN_MAX_DEPTH, &(struct diag){ 0 });
    if (!value)
        guard_stop(GUARD_STOPPED);
    return value;
}

static const struct json_value *first_variable(const struct json_value *body)
{
    return json_member(body, STR("variables"))->first;
}

static bool is_list(const struct json_value *variable)
{
    return str_starts_with(variable->key, STR(REPRESENTATIONS_VARIABLE));
}

/* Equal for the bodies of one form. */
static struct str spell_form(struct arena *arena, const struct json_value *body)
{
    struct buffer text = buffer_in(arena);
    struct str query = json_member(body, STR("query"))->text;
    str_cut(&query, '(');
    buffer_append(&text, query);
    for (const struct json_value *variable = first_variable(body); variable; variable = variable->next) {
        buffer_append_char(&text, '\0');
        buffer_append(&text, variable->key);
        buffer_append_char(&text, ':');
        buffer_append(&text, is_list(variable) ? STR("") : variable->raw);
    }
    return buffer_need(&text);
}

struct summarising {
    struct str body;
    struct arena *arena;
    struct form_summary *summary;
};

static void summarise(void *context)
{
    const struct summarising *s = context;
    struct str form = spell_form(s->arena, parse(s->arena, s->body));
    s->summary->hash = hash_bytes(form, 0);
    struct str head = str_cut(&form, '{');
    s->summary->is_exclusive = memchr(head.ptr, '@', head.len) != NULL;
}

bool merger_summarise(struct str body, struct arena *arena, struct form_summary *summary)
{
    return guard_run(GUARD_UNLIMITED, summarise, &(struct summarising){ body, arena, summary }) == GUARD_DONE;
}

/* The request */

struct work {
    struct merger *merger;
    struct arena *arena;
    struct map known; /* forms, entities by their list, or lists by their key in the answer */
    struct str text;
};

static struct str join(struct arena *arena, struct str stem, struct str suffix)
{
    return arena_format(arena, "%.*s%.*s", STR_ARG(stem), STR_ARG(suffix));
}

static struct form *find_form(struct work *w, const struct json_value *body)
{
    struct map_entry *entry = map_entry(&w->known, w->arena, NULL, spell_form(w->arena, body));
    if (entry->value)
        return entry->value;
    struct form *form = entry->value = ARENA_COPY(w->arena, (struct form){ .body = body, .suffix = STR("") });
    for (const struct json_value *variable = first_variable(body); variable; variable = variable->next) {
        if (!is_list(variable))
            continue;
        const size_t stem = sizeof REPRESENTATIONS_VARIABLE - 1;
        struct merged_list *list = ARENA_NEW(w->arena, struct merged_list);
        list->key = join(w->arena, STR(PROGRAM_LIST_KEY),
                         (struct str){ variable->key.ptr + stem, variable->key.len - stem });
        VEC_PUSH(w->arena, form->lists, list);
    }
    struct form **last = &w->merger->forms;
    while (*last)
        last = &(*last)->next;
    return *last = form;
}

static void add_fetch(struct work *w, struct merged_fetch *fetch)
{
    const struct json_value *body = parse(w->arena, fetch->body);
    fetch->form = find_form(w, body);
    fetch->entities = ARENA_ARRAY(w->arena, struct merged_entity *, fetch->entity_count);
    fetch->counts = ARENA_ARRAY(w->arena, uint32_t, fetch->form->lists.count);
    uint32_t index = 0;
    uint32_t list_index = 0;
    for (const struct json_value *variable = first_variable(body); variable; variable = variable->next) {
        if (!is_list(variable))
            continue;
        struct merged_list *list = fetch->form->lists.items[list_index];
        fetch->counts[list_index++] = variable->count;
        for (const struct json_value *item = variable->first; item; item = item->next, index++) {
            struct map_entry *entry = map_entry(&w->known, w->arena, list, item->raw);
            if (!entry->value) {
                entry->value =
                    ARENA_COPY(w->arena, (struct merged_entity){ item, fetch->program,
                                                                 .target = fetch->targets[index] });
                VEC_PUSH(w->arena, list->entities, entry->value);
            }
            fetch->entities[index] = entry->value;
        }
    }
}

struct renamer {
    struct arena *arena;
    struct str suffix;
};

static void rename_one(struct renamer r, struct str *name)
{
    *name = join(r.arena, *name, r.suffix);
}

static void rename_in_value(struct renamer r, struct ast_value *value)
{
    if (value->kind == AST_VARIABLE)
        rename_one(r, &value->text);
    VEC_EACH (item, value->items)
        rename_in_value(r, item);
    VEC_EACH (field, value->fields)
        rename_in_value(r, field.value);
}

static void rename_in_set(struct renamer r, const struct ast_selection_set *set)
{
    VEC_EACH (selection, set->selections) {
        VEC_EACH (argument, selection->arguments)
            rename_in_value(r, argument.value);
        VEC_EACH (directive, selection->directives)
            VEC_EACH (argument, directive->arguments)
                rename_in_value(r, argument.value);
        if (selection->kind == AST_FRAGMENT_SPREAD)
            rename_one(r, &selection->name.text);
        if (selection->selection_set)
            rename_in_set(r, selection->selection_set);
    }
}

/* With the form's suffix on its variables, its fragments and its lists. */
static struct ast_document *parse_renamed(struct arena *arena, const struct form *form)
{
    const struct renamer r = { arena, form->suffix };
    struct ast_document *document =
        parse_document(arena, json_member(form->body, STR("query"))->text,
                       (struct parse_limits){ UINT32_MAX, MAX_QUERY_DEPTH }, &(struct diag){ 0 });
    if (!document)
        guard_stop(GUARD_STOPPED);
    const struct ast_operation *operation = document->operations.items[0];
    VEC_EACH (variable, operation->variables)
        rename_one(r, &variable->name.text);
    VEC_EACH (field, operation->selection_set->selections)
        field->alias.text = join(arena, ast_response_key(field), r.suffix);
    rename_in_set(r, operation->selection_set);
    VEC_EACH (fragment, document->fragments) {
        rename_one(r, &fragment->name.text);
        rename_in_set(r, fragment->selection_set);
    }
    return document;
}

static struct str combine_queries(struct arena *arena, struct form *forms)
{
    uint32_t number = 0;
    for (struct form *form = forms; form; form = form->next)
        form->suffix = arena_format(arena, "_m%u", number++);
    struct ast_document *all = parse_renamed(arena, forms);
    struct ast_operation *operation = all->operations.items[0];
    for (const struct form *form = forms->next; form; form = form->next) {
        const struct ast_document *own = parse_renamed(arena, form);
        VEC_EACH (variable, own->operations.items[0]->variables)
            VEC_PUSH(arena, operation->variables, variable);
        VEC_EACH (field, own->operations.items[0]->selection_set->selections)
            VEC_PUSH(arena, operation->selection_set->selections, field);
        VEC_EACH (fragment, own->fragments)
            VEC_PUSH(arena, all->fragments, fragment);
    }
    struct buffer text = buffer_in(arena);
    print_document(&text, all, PRINT_ON_ONE_LINE);
    return buffer_need(&text);
}

/* A comma, unless a list or an object has just been opened. */
static void separate(struct buffer *out)
{
    if (out->len > 0 && out->data[out->len - 1] != '{' && out->data[out->len - 1] != '[')
        buffer_append_char(out, ',');
}

static void put_key(struct buffer *out, struct str key)
{
    separate(out);
    json_write_string(out, key);
    buffer_append_char(out, ':');
}

static void put_item(struct buffer *out, struct str json)
{
    separate(out);
    buffer_append(out, json);
}

static void put_member(struct buffer *out, const struct json_value *member)
{
    put_key(out, member->key);
    buffer_append(out, member->raw);
}

static void put_variables(struct buffer *out, const struct form *form)
{
    struct merged_list *const *list = form->lists.items;
    for (const struct json_value *variable = first_variable(form->body); variable;
         variable = variable->next) {
        put_key(out, join(out->arena, variable->key, form->suffix));
        if (!is_list(variable)) {
            buffer_append(out, variable->raw);
            continue;
        }
        buffer_append_char(out, '[');
        VEC_EACH (entity, (*list)->entities)
            put_item(out, entity->representation->raw);
        buffer_append_char(out, ']');
        list++;
    }
}

static void write_body(void *context)
{
    struct work *w = context;
    for (uint32_t i = 0; i < w->merger->count; i++)
        add_fetch(w, &w->merger->fetches[i]);
    struct form *forms = w->merger->forms;
    struct buffer out = buffer_in(w->arena);
    buffer_append(&out, STR("{\"query\":"));
    json_write_string(&out, forms->next ? combine_queries(w->arena, forms)
                                        : json_member(forms->body, STR("query"))->text);
    const struct json_value *name = json_member(forms->body, STR("operationName"));
    if (name)
        put_member(&out, name);
    buffer_append(&out, STR(",\"variables\":{"));
    for (const struct form *form = forms; form; form = form->next)
        put_variables(&out, form);
    buffer_append(&out, STR("}}"));
    w->text = buffer_need(&out);
}

struct str merger_write_body(struct merger *merger)
{
    struct work w = { merger, .arena = &merger->arena };
    guard_run(GUARD_UNLIMITED, write_body, &w);
    return w.text;
}

/* The answer */

static void require(bool holds)
{
    if (!holds)
        guard_stop(GUARD_STOPPED);
}

static struct str scan_value(const char *at)
{
    const char *end = at ? json_scan_value(at) : NULL;
    require(end);
    return (struct str){ at, (size_t)(end - at) };
}

static const char *read_data(struct work *w, const char *at)
{
    struct buffer decoded = buffer_in(w->arena);
    require(*at == '{');
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &decoded, &key);
        struct merged_list *list = at ? map_get(&w->known, NULL, key) : NULL;
        if (!list || *at != '[') {
            struct str skipped = scan_value(at);
            at = skipped.ptr + skipped.len;
            continue;
        }
        for (bool has_item = json_scan_enter(&at, ']'); has_item; has_item = json_scan_next(&at, ']')) {
            struct str item = scan_value(at);
            require(list->answers.count < list->entities.count);
            VEC_PUSH(w->arena, list->answers, item);
            at += item.len;
        }
    }
    return at;
}

/* Empty if it tells nothing. */
static struct str spell_key(struct work *w, const struct merged_entity *like, const char *json,
                            bool is_answer)
{
    struct buffer key = buffer_in(w->arena);
    bool is_reliable = execution_spell_key(like->program, like->target, json, is_answer, &key);
    struct str text = buffer_need(&key);
    return is_reliable ? text : STR("");
}

static struct str type_of(const struct merged_entity *entity)
{
    return program_str(entity->program, entity->target->type_name);
}

/* Where keys do not tell all entities apart, none is answered. */
static void match_by_key(struct work *w, const struct merged_list *list)
{
    const struct merged_entity *first = list->entities.items[0];
    struct map by_key = { 0 };
    VEC_EACH (entity, list->entities) {
        struct map_entry *entry =
            map_entry(&by_key, w->arena, NULL, spell_key(w, entity, entity->representation->padded, false));
        if (entry->value || !str_equal(type_of(entity), type_of(first)))
            return;
        entry->value = entity;
    }
    VEC_EACH (answer, list->answers) {
        struct str key = spell_key(w, first, answer.ptr, true);
        struct merged_entity *entity = key.len > 0 ? map_get(&by_key, NULL, key) : NULL;
        if (entity)
            entity->answer = answer;
    }
}

/* A subgraph may give entities in another order, or leave some out. No fetch could tell that from its own
 * share, where a null would pass for an entity that does not exist. */
static void match_answers(struct work *w, struct merged_list *list)
{
    list->is_in_order = list->answers.count == list->entities.count;
    for (uint32_t i = 0; list->is_in_order && i < list->entities.count; i++) {
        const struct merged_entity *entity = list->entities.items[i];
        struct str got = spell_key(w, entity, list->answers.items[i].ptr, true);
        list->is_in_order =
            got.len == 0 || str_equal(got, spell_key(w, entity, entity->representation->padded, false));
    }
    if (!list->is_in_order)
        match_by_key(w, list);
    for (uint32_t i = 0; list->is_in_order && i < list->entities.count; i++)
        list->entities.items[i]->answer = list->answers.items[i];
}

static void place_error(struct work *w, const struct json_value *error)
{
    const struct json_value *path = json_member(error, STR("path"));
    require(path && path->kind == JSON_KIND_LIST && path->count >= 2 &&
            path->first->kind == JSON_KIND_STRING);
    const struct merged_list *list = map_get(&w->known, NULL, path->first->text);
    uint64_t index = 0;
    require(list && list->is_in_order && str_parse_decimal(path->first->next->raw, UINT32_MAX, &index) &&
            index < list->entities.count);
    VEC_PUSH(w->arena, list->entities.items[index]->errors, error);
}

/* An entity that a cache kept without its tags would miss an invalidation. */
static void place_tags(struct merger *merger, const struct json_value *tags)
{
    merger->has_tags = true;
    const struct merged_list *list = merger->forms->lists.items[0];
    require(!merger->forms->next && merger->forms->lists.count == 1 && list->is_in_order &&
            tags->kind == JSON_KIND_LIST && tags->count == list->entities.count);
    tags = tags->first;
    VEC_EACH (entity, list->entities) {
        entity->tags = tags;
        tags = tags->next;
    }
}

static void read_answer(void *context)
{
    struct work *w = context;
    struct merger *merger = w->merger;
    for (const struct form *form = merger->forms; form; form = form->next)
        VEC_EACH (list, form->lists)
            map_entry(&w->known, w->arena, NULL, join(w->arena, list->key, form->suffix))->value = list;

    const struct json_value *errors = NULL;
    struct buffer decoded = buffer_in(w->arena);
    const char *at = json_scan_space(utf8_skip_mark(w->text).ptr);
    require(*at == '{');
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &decoded, &key);
        require(at);
        if (str_equal(key, STR("data"))) {
            at = read_data(w, at);
            continue;
        }
        struct str value = scan_value(at);
        at += value.len;
        if (str_equal(key, STR("errors")))
            errors = parse(w->arena, value);
        else if (str_equal(key, STR("extensions")) && *value.ptr == '{')
            merger->extensions = parse(w->arena, value);
    }
    require(at && json_scan_space(at) == w->text.ptr + w->text.len);
    require(!errors || errors->kind == JSON_KIND_NULL || errors->kind == JSON_KIND_LIST);

    for (const struct form *form = merger->forms; form; form = form->next)
        VEC_EACH (list, form->lists)
            match_answers(w, list);
    for (const struct json_value *error = errors ? errors->first : NULL; error; error = error->next)
        place_error(w, error);
    const struct json_value *tags = json_member(merger->extensions, STR(TAGS_KEY));
    if (tags)
        place_tags(merger, tags);
}

bool merger_read_result(struct merger *merger, const struct fetch_result *result)
{
    if (!result->body || result->status / 100 != 2)
        return false;
    merger->result = result;
    struct work w = { merger, &merger->arena, .text = result->body->bytes };
    return guard_run(GUARD_UNLIMITED, read_answer, &w) == GUARD_DONE;
}

static void put_error(struct buffer *out, const struct json_value *error, struct str list_key, uint32_t index)
{
    const struct json_value *path = json_member(error, STR("path"));
    put_item(out, STR("{"));
    for (const struct json_value *member = error->first; member; member = member->next)
        if (member != path)
            put_member(out, member);
    put_key(out, STR("path"));
    buffer_format(out, "[\"%.*s\",%u", STR_ARG(list_key), index);
    for (const struct json_value *segment = path->first->next->next; segment; segment = segment->next)
        put_item(out, segment->raw);
    buffer_append(out, STR("]}"));
}

/* Other members than the tags go with the headers that were sent. */
static void put_extensions(struct buffer *out, const struct merger *merger, const struct merged_fetch *fetch)
{
    buffer_append(out, STR(",\"extensions\":{"));
    for (const struct json_value *member = merger->extensions->first; member; member = member->next) {
        if (str_equal(member->key, STR(TAGS_KEY))) {
            put_item(out, STR("\"" TAGS_KEY "\":["));
            for (uint32_t i = 0; i < fetch->entity_count; i++)
                put_item(out, fetch->entities[i]->tags->raw);
            buffer_append_char(out, ']');
        } else if (fetch == merger->fetches) {
            put_member(out, member);
        }
    }
    buffer_append_char(out, '}');
}

static struct blob *write_answer(const struct merger *merger, const struct merged_fetch *fetch,
                                 bool sees_errors)
{
    for (uint32_t i = 0; i < fetch->entity_count; i++)
        if (fetch->entities[i]->answer.len == 0 || (fetch->entities[i]->errors.count > 0 && !sees_errors))
            return NULL;
    struct buffer out = { 0 };
    struct buffer errors = { 0 };
    struct merged_entity *const *entity = fetch->entities;
    buffer_append(&out, STR("{\"data\":{"));
    VEC_EACH (list, fetch->form->lists) {
        put_key(&out, list->key);
        buffer_append_char(&out, '[');
        for (uint32_t i = 0; i < fetch->counts[list_index]; i++, entity++) {
            put_item(&out, (*entity)->answer);
            VEC_EACH (error, (*entity)->errors)
                put_error(&errors, error, list->key, i);
        }
        buffer_append_char(&out, ']');
    }
    buffer_append_char(&out, '}');
    if (errors.len > 0) {
        buffer_append(&out, STR(",\"errors\":["));
        buffer_append(&out, buffer_str(&errors));
        buffer_append_char(&out, ']');
    }
    if (merger->extensions)
        put_extensions(&out, merger, fetch);
    buffer_append_char(&out, '}');
    out.failed |= errors.failed;
    buffer_free(&errors);
    return blob_from(&out, 0);
}

/* What another caller's answer tells a cache, and nothing else of it. */
static struct http_headers caching_limits(struct http_headers headers, struct arena *arena)
{
    struct http_headers limits = { 0 };
    VEC_EACH (header, headers)
        if (http_word_is(header.name, STR("vary")))
            http_headers_append(&limits, arena, header.name, header.value);
    struct http_items directives = { headers, .name = STR("cache-control") };
    for (struct str directive; http_items_next(&directives, &directive);)
        if (http_word_is(directive, STR("no-store")))
            http_headers_append(&limits, arena, STR("cache-control"), directive);
    return limits;
}

/* Whether the answer says that it depends on a header in which the two requests differ. */
static bool varies(struct http_headers answer, struct http_headers sent, struct http_headers own)
{
    struct http_items names = { answer, .name = STR("vary") };
    for (struct str name; http_items_next(&names, &name);)
        if (str_equal(name, STR("*")) ||
            !str_equal(http_headers_value(sent, name), http_headers_value(own, name)))
            return true;
    return false;
}

const struct fetch_result *merger_share(struct merger *merger, uint32_t index,
                                        const struct config_subgraph *settings)
{
    const struct merged_fetch *fetch = &merger->fetches[index];
    struct fetch_result own = *merger->result;
    /* A cookie may start a session, to which the answer's private values then belong. */
    bool is_same_caller =
        index == 0 || (fetch->has_sent_headers && !http_headers_find(own.headers, STR("set-cookie")));
    if (!is_same_caller) {
        if (!fetch->is_public || varies(own.headers, merger->fetches->headers, fetch->headers))
            return NULL;
        own.status = 200;
        own.headers = caching_limits(own.headers, &merger->arena);
    } else if (index > 0) {
        own.headers = sharing_answer_headers(settings, own.headers, &merger->arena);
    }
    own.body = merger->arena.failed ? NULL : write_answer(merger, fetch, is_same_caller);
    const struct fetch_result *copy = own.body ? fetch_result_copy(&own) : NULL;
    blob_release(own.body);
    return copy;
}
