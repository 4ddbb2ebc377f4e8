#include "router/config/recomposer.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "base/list.h"
#include "router/config/subgraph_list.h"
#include "schema/schema.h"

enum { DEVELOPMENT_INTERVAL_MS = 300, INTERVAL_MS = 1000, SETTLE_MS = 100, TIMEOUT_MS = 5000 };

static pthread_mutex_t printed_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct recomposer *shown; /* set before other threads start */

bool recomposer_write_failure(struct buffer *out)
{
    if (!shown)
        return false;
    pthread_mutex_lock(&printed_lock);
    buffer_append(out, buffer_str(&shown->printed));
    pthread_mutex_unlock(&printed_lock);
    return true;
}

/* An empty text says that all is well again. */
static void tell(struct recomposer *recomposer, struct str text)
{
    if (str_equal(text, buffer_str(&recomposer->printed)))
        return;
    (void)fwrite(str_bytes(text), 1, text.len, stderr);
    pthread_mutex_lock(&printed_lock);
    buffer_free(&recomposer->printed);
    buffer_append(&recomposer->printed, text);
    pthread_mutex_unlock(&printed_lock);
}

/* Access rules. */

/* Whether a caller who has just the new permissions has the old ones. */
static bool holds_all(const struct schema *new, permission_indexes held, const struct schema *old,
                      permission_indexes needed)
{
    VEC_EACH (index, needed) {
        const struct permission *before = old->permissions.items[index];
        const struct permission *after = schema_find_permission(new, before->kind, before->name);
        bool is_held = false;
        VEC_EACH (each, held)
            is_held |= after && each == after->index;
        if (!is_held)
            return false;
    }
    return true;
}

static bool implies(const struct schema *new, const struct access_rule *after, const struct schema *old,
                    const struct access_rule *before)
{
    VEC_EACH (held, after->alternatives) {
        bool suffices = false;
        VEC_EACH (needed, before->alternatives)
            suffices = suffices || holds_all(new, held, old, needed);
        if (!suffices)
            return false;
    }
    return true;
}

static bool keeps_rules(const struct schema *new, const struct schema_field *after, const struct schema *old,
                        const struct schema_field *before)
{
    for (uint32_t i = 0; before->access && i < before->access->required.count; i++) {
        bool is_kept = false;
        for (uint32_t j = 0; after->access && j < after->access->required.count; j++)
            is_kept = is_kept ||
                      implies(new, after->access->required.items[j], old, before->access->required.items[i]);
        if (!is_kept)
            return false;
    }
    return true;
}

static bool check_fields(const struct schema *old, const struct schema *new, struct diag *diag)
{
    VEC_EACH (type, old->types) {
        const struct schema_type *twin = schema_find_type(new, type->element.name);
        for (uint32_t i = 0; twin && !twin->element.hidden && i < type->fields.count; i++) {
            const struct schema_field *before = type->fields.items[i];
            const struct schema_field *after = schema_find_field(new, twin, before->element.name);
            if (after && !after->element.hidden && !keeps_rules(new, after, old, before))
                return diag_fail(
                    diag, DIAG_NO_OFFSET,
                    "The new schemas drop or weaken an access rule of \"%s.%s\". If that is meant, restart "
                    "the router.",
                    type->element.name.ptr, before->element.name.ptr);
        }
    }
    return true;
}

/* A subgraph that is rolled back, or prints its schema without directives, must not open a field to all. */
static bool check_access(struct str old_text, struct str new_text, struct diag *diag)
{
    struct schema *old = schema_load(old_text, diag), *new = old ? schema_load(new_text, diag) : NULL;
    bool is_kept = new != NULL &&check_fields(old, new, diag);
    schema_free(old);
    schema_free(new);
    return is_kept;
}

/* Readings. */

static void describe(const struct composition *failure, struct diag *diag, struct buffer *report)
{
    const struct compose_problem *first = failure->errors.items[0];
    diag_fail(diag, DIAG_NO_OFFSET, "%s: %.*s", first->code, STR_ARG(first->message));
    if (strcmp(first->code, "OUT_OF_MEMORY") == 0)
        diag->kind = DIAG_OUT_OF_MEMORY;
    composition_write_problems(failure, report);
}

static bool load(const struct recomposer *recomposer, struct subgraph_list *list, struct digest *digest,
                 struct composition *failure)
{
    *list = (struct subgraph_list){ .file.path = recomposer->path,
                                    .flags = recomposer->flags,
                                    .timeout_ms = TIMEOUT_MS };
    if (!subgraph_list_load(list, failure))
        return false;
    struct digester digester;
    digester_start(&digester);
    VEC_EACH (source, list->sources) {
        digester_add(&digester, source.name);
        digester_add(&digester, source.url);
        digester_add(&digester, source.sdl);
    }
    *digest = digester_finish(&digester);
    return true;
}

/* Half of a file that is being written may compose too. */
static bool has_settled(const struct recomposer *recomposer, const struct digest *seen)
{
    struct subgraph_list list;
    struct composition failure = { 0 };
    struct digest digest;
    nanosleep(&(struct timespec){ .tv_nsec = SETTLE_MS * 1000L * 1000 }, NULL);
    bool is_same = load(recomposer, &list, &digest, &failure) && digest_equal(&digest, seen);
    composition_free(&failure);
    subgraph_list_free(&list);
    return is_same;
}

/* Sets the verdict, and appends a supergraph that is accepted. */
static void recompose(struct recomposer *recomposer, const struct subgraph_list *list, struct buffer *out)
{
    struct composition result;
    struct diag *verdict = &recomposer->verdict;
    struct str serving = buffer_str(&recomposer->supergraph);
    *verdict = (struct diag){ 0 };
    buffer_free(&recomposer->report);
    if (!compose(list->sources.items, list->sources.count, &result)) {
        describe(&result, verdict, &recomposer->report);
    } else if (serving.len > 0 && !recomposer->is_for_development &&
               !check_access(serving, result.supergraph, verdict)) {
        buffer_format(&recomposer->report, "error: %s\n", verdict->message);
    } else {
        struct buffer kept = { 0 };
        buffer_append(&kept, result.supergraph);
        buffer_append(out, result.supergraph);
        bool is_whole = (buffer_terminate(out) && !kept.failed) || diag_out_of_memory(verdict);
        buffer_free(is_whole ? &recomposer->supergraph : &kept);
        if (is_whole)
            recomposer->supergraph = kept;
    }
    composition_free(&result);
    if (verdict->kind == DIAG_OUT_OF_MEMORY) {
        recomposer->sources = (struct digest){ 0 };
        buffer_free(out);
    }
}

/* `is_hopeless` if the list itself is wrong. */
static bool read_once(struct recomposer *recomposer, struct buffer *out, struct diag *problem,
                      bool *is_hopeless)
{
    struct subgraph_list list;
    struct composition failure = { 0 };
    struct digest digest;
    if (load(recomposer, &list, &digest, &failure)) {
        if (!digest_equal(&digest, &recomposer->sources) &&
            (list.paths.count == 0 || has_settled(recomposer, &digest))) {
            recomposer->sources = digest;
            recompose(recomposer, &list, out);
        }
        *problem = recomposer->verdict;
        tell(recomposer, buffer_str(&recomposer->report));
    } else {
        struct buffer report = { 0 };
        describe(&failure, problem, &report);
        tell(recomposer, buffer_str(&report));
        buffer_free(&report);
        *is_hopeless = strcmp(failure.errors.items[0]->code, "INVALID_SUBGRAPH_LIST") == 0;
    }
    composition_free(&failure);
    subgraph_list_free(&list);
    return problem->message[0] == '\0';
}

/* The signals are waited for, since a container's first process ignores those that it does not handle. */
static bool read_first(struct recomposer *recomposer, struct buffer *out, struct diag *problem)
{
    sigset_t stopping, before;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stopping, &before);
    uint32_t interval_ms = recomposer->poller.fixed_interval_ms;
    const struct timespec interval = { interval_ms / 1000, interval_ms % 1000 * 1000L * 1000 };
    bool gives_up = false;
    for (uint64_t attempt = 0; !gives_up; attempt++) {
        if (read_once(recomposer, out, problem, &gives_up) && out->len > 0)
            break;
        if (attempt == 0 && !gives_up)
            (void)fputs("router: Waiting until the subgraphs compose.\n", stderr);
        gives_up = gives_up || sigtimedwait(&stopping, NULL, &interval) > 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !gives_up || diag_fail(problem, DIAG_NO_OFFSET, "The subgraphs have not been composed.");
}

static bool read_subgraphs(struct poller *poller, struct buffer *out, struct diag *problem)
{
    struct recomposer *recomposer = CONTAINER_OF(poller, struct recomposer, poller);
    bool is_hopeless;
    return recomposer->supergraph.len == 0 ? read_first(recomposer, out, problem)
                                           : read_once(recomposer, out, problem, &is_hopeless);
}

void recomposer_init(struct recomposer *recomposer)
{
    recomposer->poller = (struct poller){
        .read_files = read_subgraphs,
        .subject = "the subgraphs' schemas",
        .fixed_interval_ms = recomposer->is_for_development ? DEVELOPMENT_INTERVAL_MS : INTERVAL_MS,
        .name = "<composed supergraph>",
    };
    shown = recomposer->is_for_development ? recomposer : NULL;
}

void recomposer_free(struct recomposer *recomposer)
{
    shown = NULL;
    buffer_free(&recomposer->report);
    buffer_free(&recomposer->supergraph);
    buffer_free(&recomposer->printed);
}
