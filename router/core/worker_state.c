#include "router/core/worker_state.h"

#include "base/memory.h"
#include "net/redis/client.h"
#include "router/metrics/metrics.h"
#include "schema/usage.h"

static const char *const cache_kinds[] = { "operation", "query planner" };
static METRIC cache_entries = { CACHE_SIZE,
                                { WORD_LABEL("kind", cache_kinds), FIXED_LABEL("type", "memory") } };
static METRIC cache_size = { GAUGE("router_cache_bytes", "Memory in the workers' caches."),
                             { WORD_LABEL("kind", cache_kinds) } };

static void destroy_text(void *text);

static void meter_cache(const struct cache_entry *entry, int change, int64_t bytes)
{
    bool is_operation_or_program = entry->value.destroy != destroy_text && entry->key.form != FORM_USAGE;
    metrics_add(&cache_entries, entry->key.parent != NULL, is_operation_or_program ? change : 0);
    metrics_add(&cache_size, entry->key.parent != NULL, bytes);
}

struct worker_state *worker_state_create(struct generation *generation, size_t cache_bytes)
{
    struct worker_state *worker_state = memory_alloc(sizeof *worker_state);
    if (!worker_state)
        return NULL;
    generation_retain(generation);
    worker_state->references = 1;
    worker_state->generation = generation;
    cache_init(&worker_state->cache, cache_bytes);
    worker_state->cache.max_new_count = (size_t)2 * MAX_NEW_OPERATIONS; /* each has a program */
    worker_state->cache.on_change = meter_cache;
    return worker_state;
}

bool worker_state_connect(struct worker_state *worker_state, struct request_host *host,
                          const struct worker_state *previous)
{
    const struct generation *generation = worker_state->generation;
    worker_state->host = host;
    worker_state->client =
        subgraphs_connect(generation->subgraphs, host->loop, previous ? previous->client : NULL);
    if (generation->redis)
        worker_state->redis =
            redis_client_create(generation->redis, host->loop, previous ? previous->redis : NULL);
    if (!worker_state->client || (generation->redis && !worker_state->redis))
        return false;
    FEATURES_EACH (feature) {
        if (!feature->connect)
            continue;
        void *state = worker_state->states[feature->index] = memory_alloc(feature->worker_size);
        if (!state ||
            !feature->connect(state, previous ? previous->states[feature->index] : NULL, worker_state))
            return false;
    }
    return true;
}

void worker_state_activate(struct worker_state *worker_state)
{
    worker_state_release(worker_state->host->worker_state);
    worker_state->host->worker_state = worker_state;
    admission_reset(&worker_state->host->admission);
    /* Now, so that a fault shows at once and the first command is not late. */
    redis_client_connect(worker_state->redis);
    FEATURES_EACH (feature)
        if (feature->activate)
            feature->activate(worker_state->states[feature->index]);
}

static void destroy_operation(void *operation)
{
    operation_free(operation);
}

/* The literals of a text that repeats, in one block with all that they point to. */
struct known_text {
    struct literals literals;
    size_t size;
    struct str json[];
};

static void destroy_text(void *text)
{
    memory_free(text, ((struct known_text *)text)->size);
}

static struct str put(char **at, const void *bytes, size_t len)
{
    *at = mempcpy(*at, bytes, len);
    return (struct str){ *at - len, len };
}

/* If memory has run out, the text is only searched again. */
static void remember_text(struct cache *cache, const struct cache_key *key,
                          const struct found_operation *found)
{
    const struct literals *literals = found->literals;
    uint32_t count = literals->spans.count;
    size_t size = sizeof(struct known_text) + literals->text.len;
    VEC_EACH (span, literals->spans)
        size += sizeof span + sizeof(struct str) + literals->json[span_index].len;
    struct known_text *known = memory_alloc(size + BUFFER_PADDING);
    if (!known)
        return;
    known->size = size + BUFFER_PADDING;
    char *at = (char *)&known->json[count];
    known->literals = (struct literals){ .spans = { (void *)at, count, count }, .json = known->json };
    put(&at, literals->spans.items, count * sizeof(struct literal_span));
    known->literals.text = put(&at, literals->text.ptr, literals->text.len);
    for (uint32_t i = 0; i < count; i++)
        known->json[i] = put(&at, literals->json[i].ptr, literals->json[i].len);
    struct cache_entry *entry =
        cache_add(cache, key, (struct cache_value){ known, known->size, destroy_text });
    if (entry)
        cache_adopt(found->entry, entry);
    cache_unpin(cache, entry);
}

static bool is_compiled_ahead(const struct generation *generation, struct str document)
{
    FEATURES_EACH (feature)
        if (feature->has_programs && feature->has_programs(generation, document))
            return true;
    return false;
}

/* Finds the operation for the literals, or else leaves in `key` where it would be. The first operation with a
 * skeleton has that as its key, and tells any text its distinctions. False if they cannot be lifted. */
static bool find_by_skeleton(struct worker_state *worker_state, struct literals *literals,
                             struct buffer *skeleton, struct cache_key *key, struct found_operation *found)
{
    struct cache *cache = &worker_state->cache;
    *key = cache_key(NULL, FORM_SKELETON, buffer_str(skeleton), key->name);
    struct cache_entry *first = cache_find(cache, key);
    if (!first)
        return true;
    const struct operation *operation = cache_entry_value(first);
    bool is_bound =
        literals_bind(literals, operation, &worker_state->generation->operation_options, skeleton->arena);
    if (is_bound && str_equal(literals->distinctions, operation->distinctions)) {
        found->entry = first;
        return true;
    }
    cache_unpin(cache, first);
    size_t length = skeleton->len;
    buffer_append(skeleton, literals->distinctions);
    buffer_append(skeleton, (struct str){ (const char *)&length, sizeof length });
    if (!is_bound || skeleton->failed)
        return false;
    *key = cache_key(NULL, FORM_DISTINCT_SKELETON, buffer_str(skeleton), key->name);
    found->entry = cache_find(cache, key);
    return true;
}

static struct operation *prepare(const struct generation *generation, struct str document, struct str name,
                                 const struct literals *literals, struct request_errors *errors)
{
    struct operation_options options = generation->operation_options;
    options.literals = literals;
    return operation_prepare(generation->schema, document, name, &options, errors);
}

static bool lift(struct found_operation *found, struct request_errors *errors)
{
    errors->out_of_memory =
        !found->entry || !operation_lift(found->whole, cache_entry_value(found->entry), found->literals);
    if (errors->out_of_memory) {
        operation_free(found->whole);
        found->whole = NULL;
    }
    return !errors->out_of_memory;
}

bool worker_state_add_text(struct worker_state *worker_state, const struct cache_key *key,
                           struct str document, struct request_errors *errors, struct found_operation *found)
{
    const struct generation *generation = worker_state->generation;
    const struct operation_options *options = &generation->operation_options;
    struct literals *literals = arena_alloc(errors->arena, sizeof *literals);
    struct buffer skeleton = buffer_in(errors->arena);
    struct cache_key shared = *key;
    bool lifts = literals && !is_compiled_ahead(generation, document) &&
                 literals_find(literals, document, options, &skeleton) &&
                 find_by_skeleton(worker_state, literals, &skeleton, &shared, found);
    if (!found->entry) {
        found->whole = prepare(generation, document, key->name, lifts ? literals : NULL, errors);
        if (!found->whole)
            return false;
        lifts =
            lifts && !found->whole->needs_equal_literals &&
            (shared.form != FORM_SKELETON || literals_bind(literals, found->whole, options, errors->arena));
        struct operation *summary = operation_summarize(found->whole, lifts ? literals : NULL);
        if (summary)
            found->entry = cache_add(&worker_state->cache, lifts ? &shared : key,
                                     (struct cache_value){ summary, summary->arena.size, destroy_operation });
    }
    found->literals = lifts ? literals : NULL;
    if (found->whole && !lift(found, errors))
        return false;
    if (lifts && cache_has_met(&worker_state->cache, key))
        remember_text(&worker_state->cache, key, found);
    return true;
}

const struct operation *worker_state_whole_operation(const struct worker_state *worker_state,
                                                     struct found_operation *found,
                                                     struct request_errors *errors)
{
    if (found->whole)
        return found->whole;
    const struct operation *summary = cache_entry_value(found->entry);
    struct str name = found->entry->key.name;
    found->whole =
        prepare(worker_state->generation, found->literals ? found->literals->text : summary->source,
                name.len > 0 ? name : (struct str){ 0 }, found->literals, errors);
    return found->whole && lift(found, errors) ? found->whole : NULL;
}

struct known_usage {
    struct operation_usage usage;
    struct arena arena; /* which holds this too */
};

static void destroy_usage(void *known)
{
    arena_free(&((struct known_usage *)known)->arena);
}

struct usage_job {
    const struct found_operation *found;
    struct known_usage *known;
    struct arena scratch;
};

static void find_usage(void *context)
{
    struct usage_job *job = context;
    job->known->usage =
        operation_find_usage(job->found->whole, job->found->literals, &job->known->arena, &job->scratch);
}

static struct cache_entry *add_usage(struct cache *cache, const struct cache_key *key,
                                     const struct found_operation *found)
{
    struct arena arena = { 0 };
    struct usage_job job = { found, .known = arena_start_small(&arena, sizeof *job.known) };
    if (!job.known)
        return NULL;
    job.known->arena = arena;
    enum guard_result result = guard_run(GUARD_UNLIMITED, find_usage, &job);
    arena_free(&job.scratch);
    if (result != GUARD_DONE) {
        destroy_usage(job.known);
        return NULL;
    }
    struct cache_entry *entry =
        cache_add(cache, key, (struct cache_value){ job.known, job.known->arena.size, destroy_usage });
    if (entry)
        cache_adopt(found->entry, entry);
    return entry;
}

const struct operation_usage *worker_state_usage(struct worker_state *worker_state,
                                                 struct found_operation *found, struct arena *arena)
{
    if (found->usage_entry)
        return cache_entry_value(found->usage_entry);
    struct buffer names = buffer_in(arena);
    if (found->literals)
        literals_write_names(found->literals, cache_entry_value(found->entry), &names);
    if (names.failed)
        return NULL;
    struct cache_key key = cache_key(
        NULL, FORM_USAGE, (struct str){ (const char *)&found->entry, sizeof(void *) }, buffer_str(&names));
    found->usage_entry = cache_find(&worker_state->cache, &key);
    if (!found->usage_entry &&
        worker_state_whole_operation(worker_state, found, &(struct request_errors){ .arena = arena }))
        found->usage_entry = add_usage(&worker_state->cache, &key, found);
    return found->usage_entry ? cache_entry_value(found->usage_entry) : NULL;
}

void worker_state_drop_operation(struct worker_state *worker_state, struct found_operation *found)
{
    operation_free(found->whole);
    if (found->usage_entry)
        cache_unpin(&worker_state->cache, found->usage_entry);
    cache_unpin(&worker_state->cache, found->text_entry);
    cache_unpin(&worker_state->cache, found->entry);
}

static void destroy_program(void *program)
{
    program_release(program);
}

struct cache_entry *worker_state_add_program(struct worker_state *worker_state, const struct cache_key *key,
                                             struct program *program)
{
    return cache_add(&worker_state->cache, key,
                     (struct cache_value){ program, program->size, destroy_program });
}

struct program *worker_state_take_ready_program(const struct worker_state *worker_state,
                                                const struct operation *operation, struct str variant)
{
    FEATURES_EACH (feature) {
        struct program *program = feature->find_program
                                      ? feature->find_program(worker_state->generation, operation, variant)
                                      : NULL;
        if (program) {
            program_retain(program);
            return program;
        }
    }
    return NULL;
}

void worker_state_release(struct worker_state *worker_state)
{
    if (!worker_state || --worker_state->references > 0)
        return;
    FEATURES_EACH (feature) {
        void *state = worker_state->states[feature->index];
        if (state && feature->disconnect)
            feature->disconnect(state);
        memory_free(state, feature->worker_size);
    }
    subgraphs_destroy(worker_state->client);
    redis_client_release(worker_state->redis);
    cache_free(&worker_state->cache);
    generation_release(worker_state->generation);
    memory_free(worker_state, sizeof *worker_state);
    /* The next generation is made on another thread, which has no use for the spares of this one. */
    memory_release_spares();
}
