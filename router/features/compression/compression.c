#include "router/features/compression/compression.h"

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

enum { UNSAID = -1 };

struct compressor {
    size_t min_bytes;
    struct encoder *encoder; /* NULL unless a compressed response is under way */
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

static void stop_encoding(struct compressor *compressor)
{
    encoder_release(compressor->encoder);
    compressor->encoder = NULL;
}

/* Leaves the payload as it was if memory runs out. */
static bool encode(struct compressor *compressor, struct buffer *payload, bool is_last)
{
    struct buffer encoded = { 0 };
    bool is_encoded = encoder_write(compressor->encoder, buffer_str(payload), is_last, &encoded);
    buffer_free(is_encoded ? payload : &encoded);
    if (is_encoded)
        *payload = encoded;
    if (is_last || !is_encoded)
        stop_encoding(compressor);
    return is_encoded;
}

/* Adds to the headers, and encodes the first part. */
static void start_encoding(struct compressor *compressor, const struct response *response,
                           struct http_response *head, struct buffer *payload, bool is_last)
{
    if (!http_headers_append(&head->headers, response->arena, STR("vary"), STR("accept-encoding")))
        return;
    /* An encoder would take many times the memory of the idle stream that it serves. */
    if (response->is_endless || (is_last && payload->len < compressor->min_bytes))
        return;
    enum coding coding = compression_negotiate(response->request_headers);
    compressor->encoder = coding == CODING_IDENTITY ? NULL : encoder_take(coding);
    struct http_headers with_coding = head->headers;
    if (compressor->encoder &&
        http_headers_append(&with_coding, response->arena, STR("content-encoding"), coding_name(coding)) &&
        encode(compressor, payload, is_last))
        head->headers = with_coding;
    else
        stop_encoding(compressor);
}

/* Without the memory for all this, the response goes out as it is. */
static enum step_result begin(struct response *response, const struct worker_state *worker_state)
{
    if (!response->exchange || str_equal(response->method, STR("OPTIONS")))
        return STEP_CONTINUE;
    struct compressor *compressor = response_add_state(response, &compression_feature, sizeof *compressor);
    if (compressor)
        compressor->min_bytes = settings_of(worker_state->generation)->min_bytes;
    return STEP_CONTINUE;
}

static void send_part(struct response *response, struct http_response *head, struct buffer *bytes,
                      bool is_last)
{
    struct compressor *compressor = response->states[compression_feature.index];
    if (!compressor || bytes->failed)
        return;
    if (head)
        start_encoding(compressor, response, head, bytes, is_last);
    else if (compressor->encoder)
        bytes->failed = !encode(compressor, bytes, is_last);
}

static void end(struct response *response)
{
    struct compressor *compressor = response->states[compression_feature.index];
    if (compressor && compressor->encoder)
        stop_encoding(compressor);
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
