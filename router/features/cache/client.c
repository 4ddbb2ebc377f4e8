/* Tells browsers and CDNs how long a response stays fresh, and what it holds. */
#include <stdlib.h>

#include "router/features/cache/lookup.h"

struct cache_request *client_need_state(struct request *request)
{
    struct cache_request *state = request->states[cache_feature.index];
    if (!state && (state = request_add_state(request, &cache_feature, sizeof *state)))
        *state = (struct cache_request){ FRESHNESS_UNLIMITED, buffer_in(request->arena),
                                         .written = buffer_in(request->arena),
                                         .notes_end = &request->cache_notes };
    return state;
}

static bool is_clients_own(const struct request *request, const struct http_header *sent)
{
    return str_equal(http_headers_value(request->headers, sent->name), sent->value);
}

static bool takes_headers(const struct request *request, const struct payload *payload)
{
    return payload->is_first && payload->outcome == OUTCOME_EXECUTED && !request->response->is_batch &&
           (payload->kind == PAYLOAD_RESULT || payload->kind == PAYLOAD_PART);
}

/* A cache in front can tell callers apart only by what they sent themselves. */
static void note_vary(const struct request *request, struct http_headers sent, const struct buffer *vary)
{
    struct cache_request *state = request->states[cache_feature.index];
    buffer_append(&state->vary, buffer_str(vary));
    state->vary.failed |= vary->failed;
    for (uint32_t i = 0; vary->len > 0 && i < sent.count; i++)
        state->hides_vary |=
            vary_has(buffer_str(vary), sent.items[i].name) && !is_clients_own(request, &sent.items[i]);
}

void client_note_answer(const struct fetch *fetch)
{
    struct cache_request *state = fetch->request->states[cache_feature.index];
    const struct fetch_result *result = fetch->result;
    const struct answer_terms terms =
        freshness_read(result->headers, cache_settings_for(fetch_settings(fetch))->ttl_ms,
                       loop_now_ms(fetch->worker_state->host->loop));
    struct buffer vary = buffer_in(fetch->arena);
    freshness_merge(&state->freshness, &terms.freshness);
    if (!result->body || !vary_read(result->headers, &vary))
        freshness_add(&state->freshness, CACHE_NO_STORE);
    note_vary(fetch->request, fetch->outgoing.headers, &vary);
}

static void note_lookups(const struct request *request)
{
    struct cache_request *state = request->states[cache_feature.index];
    for (const struct cache_note *note = request->cache_notes; note; note = note->next) {
        const struct lookup *lookup = CONTAINER_OF(note, struct lookup, note);
        freshness_merge(&state->freshness, &lookup->freshness);
        note_vary(request, lookup->headers, &lookup->vary);
    }
}

static void add_vary(struct request *request, struct payload *payload, struct str vary)
{
    struct buffer names = buffer_in(request->arena);
    while (vary.len > 0) {
        struct str name = str_cut(&vary, ',');
        if (!vary_has(buffer_str(&names), name))
            buffer_append(&names, (struct str){ name.ptr, name.len + 1 });
    }
    payload->json.failed |=
        names.failed || !http_headers_append(&payload->headers, request->arena, STR("vary"),
                                             (struct str){ names.data, names.len - 1 });
}

enum step_result client_tell_freshness(struct request *request, struct payload *payload)
{
    struct cache_request *state = request->states[cache_feature.index];
    if (!state || !takes_headers(request, payload))
        return STEP_CONTINUE;
    note_lookups(request);
    struct freshness *freshness = &state->freshness;
    uint64_t now_ms = loop_now_ms(request->host->loop);
    if (http_headers_find(payload->headers, STR("cache-control"))) {
        /* What the header rules have made of it holds too. That of a GET may say only "private". */
        struct answer_terms ruled = freshness_read(payload->headers, INT32_MAX * UINT64_C(1000), now_ms);
        ruled.freshness.directives &= ~(1U << CACHE_PUBLIC | 1U << CACHE_MAX_AGE);
        freshness_merge(freshness, &ruled.freshness);
        http_headers_remove(&payload->headers, STR("cache-control"));
    }
    if (request->is_private || state->hides_vary || http_headers_find(payload->headers, STR("set-cookie")))
        freshness_add(freshness, CACHE_PRIVATE);
    if (payload->has_errors || request->has_mutated || !payload->is_last || state->vary.failed)
        freshness_add(freshness, CACHE_NO_STORE);
    struct buffer value = buffer_in(request->arena);
    freshness_write(freshness, now_ms, &value);
    payload->json.failed |= value.failed || !http_headers_append(&payload->headers, request->arena,
                                                                 STR("cache-control"), buffer_str(&value));
    if (state->vary.len > 0 && !freshness_has(freshness, CACHE_NO_STORE))
        add_vary(request, payload, buffer_str(&state->vary));
    return STEP_CONTINUE;
}

static int compare_lines(const void *a, const void *b)
{
    return str_compare(*(const struct str *)a, *(const struct str *)b);
}

static void write_labels(const struct request *request, struct buffer *out)
{
    const struct cache_request *state = request->states[cache_feature.index];
    buffer_append(out, state ? state->labels : STR(""));
    for (const struct cache_note *note = request->cache_notes; note; note = note->next) {
        const struct buffer *labels = &CONTAINER_OF(note, struct lookup, note)->labels;
        buffer_append(out, buffer_str(labels));
        out->failed |= labels->failed;
    }
}

enum step_result client_tell_labels(struct request *request, struct payload *payload)
{
    if (!takes_headers(request, payload))
        return STEP_CONTINUE;
    struct buffer list = buffer_in(request->arena), value = buffer_in(request->arena);
    struct buffer labels = buffer_in(request->arena);
    write_labels(request, &labels);
    for (struct str rest = buffer_str(&labels); rest.len > 0;) {
        struct str line = str_cut(&rest, '\n');
        buffer_append(&list, (struct str){ (const char *)&line, sizeof line });
    }
    struct str *lines = (struct str *)(void *)list.data;
    size_t count = list.len / sizeof *lines;
    if (count > 1)
        qsort(lines, count, sizeof *lines, compare_lines);
    const struct cache_settings *settings = cache_settings(request_config(request));
    struct str delimiter = settings->cdn.delimiter;
    for (size_t i = 0; i < count; i++) {
        const struct str label = { lines[i].ptr + 1, lines[i].len - 1 };
        if ((i > 0 && str_equal(lines[i], lines[i - 1])) || !http_is_field_value(label) ||
            memmem(label.ptr, label.len, delimiter.ptr, delimiter.len))
            continue;
        struct str before = value.len > 0 ? delimiter : STR("");
        if (value.len + before.len + label.len > settings->cdn.max_bytes) {
            value.len = settings->cdn.drops_overflow ? 0 : value.len;
            break;
        }
        buffer_append(&value, before);
        buffer_append(&value, label);
    }
    payload->json.failed |=
        labels.failed || list.failed || value.failed ||
        (value.len > 0 && !http_headers_append(&payload->headers, request->arena, settings->cdn.header_name,
                                               buffer_str(&value)));
    return STEP_CONTINUE;
}

/* Shared executions */

/* A hit shows the headers' step another result in a batch, and `hides_vary` rests on the client's headers. */
void client_distinguish(const struct request *request, uint32_t subgraph, struct http_headers sent,
                        struct buffer *key)
{
    const struct config_subgraph *settings = request->worker_state->generation->subgraph_settings[subgraph];
    keys_write_context(request, subgraph, key);
    buffer_append_char(key, request->response->is_batch ? 'b' : '-');
    uint32_t index = 0;
    for (const struct http_header *header; (header = sharing_next_header(settings, sent, &index));)
        buffer_append_char(key, is_clients_own(request, header) ? 'c' : '-');
}

/* The notes begin with this. The names of Vary follow, and then the labels. */
struct summary {
    struct freshness freshness;
    size_t vary_len;
    bool hides_vary;
};

void client_write_notes(struct request *request, struct buffer *notes)
{
    const struct cache_request *state = request->states[cache_feature.index];
    note_lookups(request);
    const struct summary summary = { state->freshness, state->vary.len, state->hides_vary };
    buffer_append(notes, (struct str){ (const char *)&summary, sizeof summary });
    buffer_append(notes, buffer_str(&state->vary));
    write_labels(request, notes);
    notes->failed |= state->vary.failed;
}

bool client_read_notes(struct request *request, struct str notes)
{
    struct cache_request *state = client_need_state(request);
    if (!state)
        return false;
    struct summary summary;
    memcpy(&summary, notes.ptr, sizeof summary);
    size_t labels_start = sizeof summary + summary.vary_len;
    state->freshness = summary.freshness;
    state->hides_vary = summary.hides_vary;
    buffer_append(&state->vary, (struct str){ notes.ptr + sizeof summary, summary.vary_len });
    state->labels = (struct str){ notes.ptr + labels_start, notes.len - labels_start };
    return true;
}
