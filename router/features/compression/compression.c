#include "router/features/compression/compression.h"

#include <sys/param.h>

#include "router/config/setting.h"
#include "router/core/response.h"
#include "router/inbound/media.h"

static const struct setting rows[] = {
    { "server.http.compression.enabled", &setting_boolean, IN(struct compression_settings, enabled),
      "Compress responses with zstd or gzip, for clients that accept it.", .default_value = "false" },
    { "server.http.compression.min_size", &setting_size, IN(struct compression_settings, min_bytes),
      "The smallest response that is compressed.", .default_value = "1KiB" },
    { 0 },
};

static struct settings_table table = { "Serving", rows, .size = sizeof(struct compression_settings) };

static const struct compression_settings *settings_of(const struct generation *generation)
{
    return config_settings(generation->config, &table);
}

/* A slice takes a quarter of a millisecond at most, and is a whole block of zstd's. */
enum { UNSAID = -1, SLICE_BYTES = 128 * 1024 };

struct compressor {
    struct response *response;
    struct loop *loop;
    size_t min_bytes;
    enum coding coding;
    struct encoder *encoder; /* NULL unless a compressed response is under way */

    /* Of the part that is being compressed. */
    size_t bytes_read;
    struct buffer encoded;
    struct loop_task next_slice;
};

enum coding compression_negotiate(struct http_headers headers)
{
    int weights[] = { UNSAID, UNSAID, UNSAID, UNSAID, UNSAID }; /* by coding */
    int of_others = 0;
    struct http_items accepted = { headers, .name = STR("accept-encoding") };
    for (struct str item; http_items_next(&accepted, &item);) {
        struct str name = str_trim(str_cut(&item, ';'));
        enum coding coding;
        if (str_equal(name, STR("*")))
            of_others = (int)media_weight(item);
        else if (name.len > 0 && coding_parse(name, &coding))
            weights[coding] = (int)media_weight(item);
    }
    /* A client that sends "*" can more surely read gzip. */
    bool names_zstd = weights[CODING_ZSTD] != UNSAID;
    int zstd = names_zstd ? weights[CODING_ZSTD] : of_others;
    int gzip = weights[CODING_GZIP] != UNSAID ? weights[CODING_GZIP] : of_others;
    int best = zstd > gzip ? zstd : gzip;
    if (best == 0 || best < weights[CODING_IDENTITY])
        return CODING_IDENTITY;
    return zstd > gzip || (zstd == gzip && names_zstd) ? CODING_ZSTD : CODING_GZIP;
}

static void end(struct response *response)
{
    struct compressor *compressor = response->states[compression_feature.index];
    if (!compressor || !compressor->encoder)
        return;
    encoder_release(compressor->encoder);
    compressor->encoder = NULL;
    loop_cancel_task(&compressor->next_slice);
    buffer_free(&compressor->encoded);
}

static void on_next_slice(struct loop_task *task)
{
    response_resume(CONTAINER_OF(task, struct compressor, next_slice)->response);
}

/* Without the memory for all this, the response goes out as it is. */
static enum step_result begin(struct response *response, const struct worker_state *worker_state)
{
    if (!response->exchange || str_equal(response->method, STR("OPTIONS")))
        return STEP_CONTINUE;
    struct compressor *compressor = response_add_state(response, &compression_feature, sizeof *compressor);
    if (compressor)
        *compressor = (struct compressor){ response, worker_state->host->loop,
                                           settings_of(worker_state->generation)->min_bytes,
                                           .next_slice.run = on_next_slice };
    return STEP_CONTINUE;
}

static void choose_encoder(struct compressor *compressor, struct response_part *first)
{
    const struct response *response = compressor->response;
    if (!http_headers_append(&first->head.headers, response->arena, STR("vary"), STR("accept-encoding")))
        return;
    /* An encoder would take many times the memory of the idle stream that it serves. */
    if (response->is_endless || (first->is_last && first->bytes.len < compressor->min_bytes))
        return;
    compressor->coding = compression_negotiate(response->request_headers);
    if (compressor->coding != CODING_IDENTITY)
        compressor->encoder = encoder_take(compressor->coding);
}

/* One slice in each turn of the loop, so that a large response holds up no other. */
static enum step_result send_part(struct response *response, struct response_part *part)
{
    struct compressor *compressor = response->states[compression_feature.index];
    if (!compressor || part->bytes.failed)
        return STEP_CONTINUE;
    if (part->is_first && !compressor->encoder)
        choose_encoder(compressor, part);
    if (!compressor->encoder)
        return STEP_CONTINUE;

    size_t left = part->bytes.len - compressor->bytes_read;
    struct str slice = { str_bytes(buffer_str(&part->bytes)) + compressor->bytes_read,
                         MIN(left, SLICE_BYTES) };
    enum encoder_flush flush = slice.len < left ? ENCODER_HOLD : part->is_last ? ENCODER_END : ENCODER_FLUSH;
    bool is_encoded = encoder_write(compressor->encoder, slice, flush, &compressor->encoded);
    compressor->bytes_read += slice.len;
    if (is_encoded && flush == ENCODER_HOLD) {
        loop_defer(compressor->loop, &compressor->next_slice);
        return STEP_SUSPEND;
    }

    if (is_encoded && part->is_first)
        is_encoded = http_headers_append(&part->head.headers, response->arena, STR("content-encoding"),
                                         coding_name(compressor->coding));
    if (is_encoded) {
        buffer_free(&part->bytes);
        part->bytes = compressor->encoded;
        compressor->encoded = (struct buffer){ 0 };
        compressor->bytes_read = 0;
    }
    /* Until the head has left, the response can still go out as it is. */
    part->bytes.failed = !is_encoded && !part->is_first;
    if (!is_encoded || part->is_last)
        end(response);
    return STEP_CONTINUE;
}

static bool is_on(const struct generation *generation)
{
    return settings_of(generation)->enabled;
}

static const struct step steps[] = {
    { PHASE_ENCODE, is_on, .response = { begin, send_part, end } },
    { 0 },
};

struct feature compression_feature = { .settings = &table, .steps = steps };
