/* Stores the fields of an answer, each as an entry. */
#include "base/json_scan.h"
#include "router/features/cache/lookup.h"

static METRIC unstored_answers = { COUNTER("router_response_cache_unstored_answers_total",
                                           "Answers of which the response cache did not keep everything."),
                                   { SUBGRAPH_LABEL } };

struct writing {
    struct lookup *lookup;
    const struct subgraph_request *asked;
    uint64_t asked_ns;
    struct answer_terms terms;
    struct buffer vary;
    const char *why_not_stored; /* to all of it */
    bool is_incomplete;
    const char *given_tags; /* the subgraph's list of tags for the entity in hand, or NULL */
    struct tagger tagger;
    struct buffer tags;
    struct buffer lines; /* its labels for a CDN */
};

bool vary_read(struct http_headers headers, struct buffer *vary)
{
    struct http_items items = { headers, .name = STR("vary") };
    for (struct str name; http_items_next(&items, &name);) {
        if (str_equal(name, STR("*")) || !http_is_token(name))
            return false;
        for (size_t i = 0; i < name.len; i++)
            buffer_append_char(vary, str_lower_char(name.ptr[i]));
        buffer_append_char(vary, ',');
    }
    return !vary->failed;
}

static void pass_over(struct writing *w, const char *reason)
{
    struct cache_note *note = &w->lookup->note;
    note->unstored_reason = note->unstored_reason ? note->unstored_reason : reason;
    w->is_incomplete = true;
}

static void add_given_tags(struct writing *w)
{
    const char *at = w->given_tags;
    for (bool more = at && *at == '[' && json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        struct str text;
        if (*at == '"' && json_scan_text(at, &w->tagger.scratch, &text))
            tags_add_text(&w->tagger, text);
        at = json_scan_value(at);
    }
}

/* The buffer has the entity's own tags, and is left so. `json` is empty if the entity was not found. */
static const char *store_field(struct writing *w, const struct keyed_entity *entity,
                               struct planned_field *field, struct str json)
{
    struct lookup *lookup = w->lookup;
    struct entry entry = { json, .asked_ns = w->asked_ns, .subgraph_label = lookup_subgraph_label(lookup),
                           .type_label = field->facts.type_label };
    const char *why_not_stored =
        freshness_decide(&w->terms, field->facts.policy, lookup_now_ms(lookup), &entry.freshness);
    why_not_stored = why_not_stored ? why_not_stored : w->why_not_stored;
    if (!why_not_stored && lookup->serves) {
        lookup_narrow_audience(
            lookup, field,
            (struct audience){ freshness_has(&entry.freshness, CACHE_PRIVATE), buffer_str(&w->vary) });
        if (field->audience.is_private)
            freshness_add(&entry.freshness, CACHE_PRIVATE);
        why_not_stored = field->has_key ? NULL : "it is private, and the caller has no private_id";
    }
    freshness_merge(&lookup->freshness, &entry.freshness);
    uint64_t hash = field->facts.name_hash;
    uint64_t *mark = &lookup_worker(lookup)->unstored[hash % UNSTORED_SLOTS];
    *mark = why_not_stored && lookup->may_write ? hash : *mark == hash ? 0 : *mark;
    bool is_kept = !why_not_stored && lookup->serves;
    bool is_advised = !is_kept && !field->facts.policy.has_ttl && !w->terms.says_no_store &&
                      cache_settings(lookup->worker_state->generation->config)->advises;
    if (!is_kept && !is_advised && !w->tagger.labels)
        return why_not_stored;

    size_t own_lines = w->lines.len;
    struct buffer tags = { 0 };
    buffer_append(&tags, buffer_str(&w->tags));
    w->tagger.tags = &tags;
    if (json.len > 0)
        tags_of_value(&w->tagger, field->selection, json.ptr);
    if (field->call)
        tags_of_call(&w->tagger, field->facts.field, field->call);
    w->tagger.tags = &w->tags;
    entry.tags = tag_list_from(&tags);
    const struct entry_key key = lookup_key(lookup, entity, field);
    if (w->tagger.labels) {
        buffer_append(&lookup->labels, buffer_str(&w->lines));
        buffer_append_char(&w->lines, '\0');
        buffer_append(&w->lines, json);
        entry.json = is_kept ? buffer_str(&w->lines) : json;
        w->lines.len = own_lines;
    }
    if (tags.failed || w->tags.failed || w->lines.failed || lookup->arena->failed)
        why_not_stored = "its tags could not be worked out";
    else if (is_kept)
        why_not_stored = second_level_write(lookup, &key, &entry);
    else if (is_advised)
        advice_observe(lookup, field, key, entry);
    buffer_free(&tags);
    return why_not_stored;
}

static void store_entity(struct writing *w, uint32_t index, const char *answer)
{
    struct lookup *lookup = w->lookup;
    const struct keyed_entity entity = lookup_entity(lookup, w->asked, index);
    struct entity_plan *plan = entity.plan;
    if (!answer || !plan) {
        freshness_add(&lookup->freshness, CACHE_NO_STORE);
        pass_over(w, plan ? "the answer has an error" : "its selection is too large");
        return;
    }
    w->tags.len = w->lines.len = 0;
    struct str subgraph = lookup->worker_state->client->items[lookup->subgraph].endpoint->name;
    if (w->tagger.labels)
        buffer_format(&w->lines, "1subgraph-%.*s\n2type-%.*s-%.*s\n", STR_ARG(subgraph), STR_ARG(subgraph),
                      STR_ARG(plan->selection.type->element.name));
    tags_of_owner(&w->tagger, plan->selection, entity.requested.representation.ptr, answer);
    add_given_tags(w);
    const char *why_not_stored = NULL;
    for (uint32_t i = 0; (plan->is_whole || *answer != '{') && i < plan->field_count; i++) {
        struct str json = { answer, *answer == '{' ? (size_t)(json_scan_value(answer) - answer) : 0 };
        const char *own = store_field(w, &entity, &plan->fields[i], json);
        why_not_stored = why_not_stored ? why_not_stored : own;
    }
    for (struct answered_field member = { 0 };
         !plan->is_whole && *answer == '{' &&
         execution_next_field(lookup->execution, plan->selection.shape, answer, &member);) {
        if (!scan_has_cell(member.scan))
            continue;
        struct planned_field *field = &plan->fields[member.scan - plan->fields->selection.only];
        const char *own = store_field(w, &entity, field, member.json);
        why_not_stored = why_not_stored ? why_not_stored : own;
    }
    if (why_not_stored)
        pass_over(w, why_not_stored);
    else
        lookup->note.stored++;
}

/* The list with a list of tags for each entity, or NULL. */
static const char *find_positional_tags(struct writing *w, bool is_in_order)
{
    const struct generation *generation = w->lookup->worker_state->generation;
    const struct cache_generation *state = generation->states[cache_feature.index];
    _Atomic enum positional_tags *use = &state->positional_tags[w->lookup->subgraph];
    const char *list = find_extension(w->asked->answer, STR("apolloEntityCacheTags"));
    if (!list || *list != '[') {
        if (*use == POSITIONAL_TAGS_UNKNOWN)
            atomic_compare_exchange_strong(use, &(enum positional_tags){ POSITIONAL_TAGS_UNKNOWN },
                                           POSITIONAL_TAGS_UNSEEN);
        return NULL;
    }
    *use = POSITIONAL_TAGS_SEEN;
    uint32_t count = 0;
    const char *at = list;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'), count++)
        at = json_scan_value(at);
    if (count == w->asked->entity_count && w->asked->list_count == 1 && is_in_order)
        return list;
    w->why_not_stored = "apolloEntityCacheTags does not match the entities that were sent";
    return NULL;
}

static void store_entities(struct writing *w, const char **answers)
{
    bool is_in_order = execution_find_answers(w->lookup->execution, w->asked, answers);
    const char *at = NULL;
    if (w->asked->entity_count == 0)
        w->given_tags = find_extension(w->asked->answer, STR("apolloCacheTags"));
    else if ((at = find_positional_tags(w, is_in_order)))
        json_scan_enter(&at, ']');
    for (uint32_t i = 0; i < asked_count(w->asked); i++) {
        if (at) {
            w->given_tags = at;
            at = json_scan_value(at);
            json_scan_next(&at, ']');
        }
        store_entity(w, i, answers[i]);
    }
}

void lookup_write(struct lookup *lookup, const struct subgraph_request *asked,
                  const struct fetch_result *result, enum answer_verdict verdict, uint64_t asked_ns)
{
    struct writing w = { lookup, asked, asked_ns, .vary = buffer_in(lookup->arena) };
    const char **answers = arena_alloc(lookup->arena, asked_count(asked) * sizeof *answers);
    if (!answers || !result->body || result->status / 100 != 2 || !asked->answer.ptr ||
        (verdict != ANSWER_GOOD && verdict != ANSWER_WITH_ERRORS)) {
        freshness_add(&lookup->freshness, CACHE_NO_STORE);
        pass_over(&w, "the fetch failed, or its answer does not fit the schema");
    } else {
        w.terms = freshness_read(result->headers, cache_settings_for(lookup_settings(lookup))->ttl_ms,
                                 lookup_now_ms(lookup));
        if (!vary_read(result->headers, &w.vary)) {
            w.why_not_stored = "Vary is * or malformed";
            freshness_add(&lookup->freshness, CACHE_NO_STORE);
        } else if (!lookup->may_write) {
            w.why_not_stored = "the request's Cache-Control says no-store";
        }
        w.tagger =
            (struct tagger){ lookup->worker_state->generation->schema, lookup->execution, lookup->subgraph,
                             .tags = &w.tags, .labels = lookup_keeps_labels(lookup) ? &w.lines : NULL };
        store_entities(&w, answers);
        buffer_append(&lookup->vary, buffer_str(&w.vary));
        buffer_free(&w.tags);
        buffer_free(&w.lines);
        buffer_free(&w.tagger.scratch);
    }
    if (w.is_incomplete && lookup->serves)
        metrics_add(&unstored_answers, lookup_subgraph_label(lookup), 1);
}
