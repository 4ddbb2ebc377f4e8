#include "router/features/usage/timings.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json.h"
#include "router/features/usage/growth.h"

enum {
    WORKER_BYTES = 2 << 20,
    PROCESS_BYTES = 4 << 20,
    MAX_TEXT_BYTES = 512, /* of the types, and of the selections */
    MAX_RUNS = 64,        /* of entities from different places, in a sample */
    COUNTED_BYTES = 4096, /* of an answer, from which the values in all of it are estimated */

    /* Each entity fetch earns 1. A sample costs this much on average, and one of a size that is still rare
     * earns much more. So all fetches are timed while that teaches something. */
    SAMPLE_COST = 24,
    RARE_SAMPLE_GAIN = 4 * SAMPLE_COST,
    MAX_CREDIT = 16 * SAMPLE_COST,
};

/* To a `struct growth`. A key's text has the subgraph's name, a line feed and the types, and its name has the
 * selections. A worker's cache has the same keys, and pins these entries. */
static struct cache known;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void timings_start(void)
{
    cache_init(&known, PROCESS_BYTES);
}

void timings_stop(void)
{
    cache_free(&known);
}

void worker_timings_init(struct worker_timings *timings)
{
    cache_init(&timings->cache, WORKER_BYTES);
    timings->credit = MAX_CREDIT;
}

/* What is asked, with neither the client's names nor arguments. One request may ask for several things. */
struct description {
    const struct program *program;
    struct buffer types, selections;
    size_t types_start;
    const struct program_target *last;
};

static struct description describe(const struct request *request, const struct program_fetch *fetch)
{
    struct description description = { request->program, buffer_in(request->arena),
                                       .selections = buffer_in(request->arena) };
    buffer_append(&description.types, program_str(request->program, fetch->subgraph_name));
    buffer_append_char(&description.types, '\n');
    description.types_start = description.types.len;
    return description;
}

static struct str field_name(const struct program *program, const struct program_scan *scan)
{
    if (scan->call.count == 0)
        return program_bare_key(program, scan->key);
    struct str call = program_str(program, program->pieces.items[scan->call.first].text),
               name = { call.ptr, 0 };
    while (name.len < call.len && is_name_character(call.ptr[name.len]))
        name.len++;
    return name;
}

static void write_fields(const struct program *program, const struct program_shape *shape, struct buffer *out)
{
    PROGRAM_EACH (scan, program, scans, shape->fields) {
        if (out->len >= MAX_TEXT_BYTES || out->failed)
            return;
        if (out->len > 0)
            buffer_append_char(out, ' ');
        buffer_append(out, field_name(program, scan));
        if (scan->kind == SCAN_OBJECT) {
            buffer_append(out, STR(" {"));
            write_fields(program, &program->shapes.items[scan->shape], out);
            buffer_append(out, STR(" }"));
        }
    }
}

static const struct program_group *group_of(const struct program *program, const struct program_fetch *fetch,
                                            const struct program_target *target)
{
    PROGRAM_EACH (list, program, lists, fetch->lists)
        PROGRAM_EACH (group, program, groups, list->groups)
            if ((size_t)(target - program->targets.items) - group->targets.first < group->targets.count)
                return group;
    return NULL;
}

static void add_group(struct description *description, const struct program_group *group)
{
    const struct program *program = description->program;
    const struct program_target *target = &program->targets.items[group->targets.first];
    if (target == description->last || description->types.len >= MAX_TEXT_BYTES ||
        description->selections.len >= MAX_TEXT_BYTES)
        return;
    if (description->last) {
        buffer_append(&description->types, STR(" | "));
        buffer_append(&description->selections, STR(" |"));
    }
    description->last = target;
    buffer_append(&description->types, program_str(program, target->type_name));
    write_fields(program, &program->shapes.items[target->shape], &description->selections);
}

/* False if memory ran out. */
static bool make_key(const struct description *description, struct cache_key *key)
{
    *key = cache_key(NULL, 0, buffer_str(&description->types), buffer_str(&description->selections));
    return !description->types.failed && !description->selections.failed;
}

static void destroy_growth(void *growth)
{
    memory_free(growth, sizeof(struct growth));
}

static void unpin_known(void *entry)
{
    pthread_mutex_lock(&lock);
    cache_unpin(&known, entry);
    pthread_mutex_unlock(&lock);
}

/* NULL if memory ran out. */
static struct cache_entry *add_to_worker(struct cache *cache, const struct cache_key *key)
{
    pthread_mutex_lock(&lock);
    struct cache_entry *entry = cache_find(&known, key);
    struct growth *growth = entry ? NULL : memory_alloc(sizeof *growth);
    if (growth)
        entry = cache_add(&known, key, (struct cache_value){ growth, sizeof *growth, destroy_growth });
    pthread_mutex_unlock(&lock);
    return entry ? cache_add(cache, key, (struct cache_value){ entry, sizeof *growth, unpin_known }) : NULL;
}

void timings_begin(struct worker_timings *timings, const struct fetch *fetch, struct timed_fetch *timed)
{
    const struct request *request = fetch->request;
    const struct program_fetch *planned = &request->program->fetches.items[fetch->asked->fetch];
    /* The cost varies, or traffic that repeats would always have the same fetch sampled. */
    timings->credit = MIN(timings->credit, MAX_CREDIT) - SAMPLE_COST / 2 -
                      (int)(loop_now_us(request->host->loop) % (SAMPLE_COST + 1));
    /* Making the body leaves out the entities that a cache has answered. */
    if (fetch->outgoing.is_rewritten || execution_body(request->execution, fetch->asked).len == 0)
        return;
    struct description description = describe(request, planned);
    for (uint32_t i = 0, runs = 0; i < fetch->asked->entity_count; i = execution_run_end(fetch->asked, i)) {
        const struct program_group *group =
            group_of(request->program, planned, execution_entity(request->execution, fetch->asked, i).target);
        if (!group || ++runs > MAX_RUNS)
            return;
        add_group(&description, group);
    }
    struct cache_key key;
    if (!description.last || !make_key(&description, &key))
        return;
    timed->entry = cache_find(&timings->cache, &key);
    timed->entry = timed->entry ? timed->entry : add_to_worker(&timings->cache, &key);
    timed->entities = fetch->asked->entity_count;
    timed->start_us = clock_now_ns() / NS_PER_US;
}

static uint32_t estimate_values(struct str answer)
{
    struct str start = { answer.ptr, MIN(answer.len, COUNTED_BYTES) };
    uint64_t count = 0;
    for (struct str rest = start; rest.len > 0;)
        count += str_ends_with(str_cut(&rest, ':'), STR("\""));
    return (uint32_t)(count * answer.len / MAX(start.len, 1));
}

/* A fetch ends when its loop woke, so reading the answer is no part of it. The time of one that was shared or
 * merged is that of other entities too. */
void timings_end(struct worker_timings *timings, const struct fetch *fetch, const struct timed_fetch *timed)
{
    uint64_t end_us = loop_now_us(fetch->worker_state->host->loop);
    if (fetch->result && fetch->result->body && fetch->verdict == ANSWER_GOOD && !fetch->is_shared &&
        fetch->merged_count == 0 && end_us > timed->start_us) {
        const struct growth_sample sample = { timed->entities, estimate_values(fetch->result->body->bytes),
                                              end_us - timed->start_us, clock_unix_ms() };
        if (growth_add(cache_entry_value(cache_entry_value(timed->entry)), sample))
            timings->credit += RARE_SAMPLE_GAIN;
    }
    cache_unpin(&timings->cache, timed->entry);
}

/* Returns whether there is a finding. */
static bool write_finding(const struct description *description, struct buffer *json)
{
    struct cache_key key;
    pthread_mutex_lock(&lock);
    struct cache_entry *entry = make_key(description, &key) ? cache_find(&known, &key) : NULL;
    pthread_mutex_unlock(&lock);
    struct growth_verdict verdict =
        entry ? growth_judge(cache_entry_value(entry)) : (struct growth_verdict){ 0 };
    unpin_known(entry);
    if (verdict.us_per_entity == 0)
        return false;
    buffer_append(json, STR(",\"n_plus_one\":{\"type\":"));
    json_write_string(json, (struct str){ key.text.ptr + description->types_start,
                                          key.text.len - description->types_start });
    buffer_append(json, STR(",\"selection\":"));
    json_write_string(json, key.name);
    buffer_format(json, ",\"us_per_entity\":%u,\"samples\":%u}", verdict.us_per_entity, verdict.samples);
    return true;
}

/* What is known of any one of its groups says more than what is known of all together. */
void timings_describe(const struct request *request, uint32_t fetch, struct buffer *json)
{
    const struct program *program = request->program;
    const struct program_fetch *planned = &program->fetches.items[fetch];
    struct description all = describe(request, planned);
    PROGRAM_EACH (list, program, lists, planned->lists) {
        PROGRAM_EACH (group, program, groups, list->groups) {
            struct description one = describe(request, planned);
            add_group(&one, group);
            add_group(&all, group);
            if (write_finding(&one, json))
                return;
        }
    }
    (void)write_finding(&all, json);
}

/* They are pinned meanwhile, since workers must not wait for the verdicts. */
void timings_report(struct usage_report *report)
{
    struct arena *arena = report->arena;
    pthread_mutex_lock(&lock);
    struct cache_entry **entries = arena_alloc(arena, (known.table.count + 1) * sizeof(void *));
    struct usage_row *rows = arena_alloc(arena, (known.table.count + 1) * sizeof *rows);
    size_t count = entries && rows ? cache_list(&known, NULL, (const struct cache_entry **)entries) : 0;
    for (size_t i = 0; i < count; i++) {
        cache_pin(&known, entries[i]);
        entries[i]->uses--;
    }
    pthread_mutex_unlock(&lock);

    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const struct growth *growth = cache_entry_value(entries[i]);
        struct growth_verdict verdict = growth_judge(growth);
        if (verdict.us_per_entity > 0) {
            struct str types = arena_try_copy(arena, entries[i]->key.text);
            struct str subgraph = types.ptr ? str_cut(&types, '\n') : types;
            rows[found++] =
                (struct usage_row){ { subgraph, types, arena_try_copy(arena, entries[i]->key.name) },
                                    { verdict.samples, growth->last_seen_ms },
                                    verdict.us_per_entity };
        }
        unpin_known(entries[i]);
    }
    if (arena->failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
    for (size_t i = 0; i < found; i++)
        usage_report_add_row(report, &report->findings, rows[i]);
}
