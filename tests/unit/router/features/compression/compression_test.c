#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/features/compression/compression.h"
#include "router/inbound/reply.h"

static void negotiates_by_weight(void **state)
{
    (void)state;
    static const struct {
        const char *accepted;
        enum coding expected;
    } rows[] = {
        { "", CODING_IDENTITY },
        { "gzip", CODING_GZIP },
        { "X-GZIP", CODING_GZIP },
        { "deflate, br", CODING_IDENTITY },
        { "gzip, deflate, br, zstd", CODING_ZSTD },
        { "zstd;q=0.5, gzip ; q=0.501", CODING_GZIP },
        { "gzip;q=0", CODING_IDENTITY },
        { "gzip;q=0.5, identity", CODING_IDENTITY },
        { "gzip, identity", CODING_GZIP },
        { "*", CODING_GZIP },
        { "gzip;q=0, *", CODING_ZSTD },
        { "zstd;q=0.1, *;q=0", CODING_ZSTD },
        { "*;q=0", CODING_IDENTITY },
        { ";q=1,, gzip;q=0.2", CODING_GZIP },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_header header = { STR("Accept-Encoding"), str_from(rows[i].accepted) };
        enum coding actual = compression_negotiate((struct http_headers){ &header, 1 });
        if (actual != rows[i].expected)
            fail_msg("\"%s\" gave %s", rows[i].accepted, coding_name(actual).ptr);
    }
}

static struct {
    struct buffer bytes;
    bool is_encoded;
} sent;

static struct request_host host;

static enum http_flow record(struct server_exchange *exchange, const struct http_response *response,
                             struct buffer *payload, bool is_last)
{
    (void)exchange;
    if (response)
        sent.is_encoded = http_headers_find(response->headers, STR("content-encoding")) != NULL;
    buffer_append(&sent.bytes, buffer_str(payload));
    buffer_free(payload);
    return is_last ? HTTP_FLOW_ENDED : HTTP_FLOW_OPEN;
}

static void release(struct server_exchange *exchange)
{
    arena_free(&exchange->arena);
    buffer_free(&sent.bytes);
}

static struct response *open_response(struct server_exchange *exchange, enum coding coding)
{
    static const struct server_protocol recorder = { .send = record, .release = release };
    static struct http_header header;
    header = (struct http_header){ STR("accept-encoding"), coding_name(coding) };
    *exchange = (struct server_exchange){ .protocol = &recorder, .headers = { &header, 1 } };
    const struct step *const chain[] = { compression_feature.steps, NULL };
    struct config config = { 0 };
    config.structs[compression_feature.index] = &(struct compression_settings){ .min_bytes = 8 };
    struct generation generation = { .config = &config, .chains.response = chain };
    struct response *response = reply_open(exchange);
    assert_true(response_begin(response, &(struct worker_state){ .generation = &generation, .host = &host }));
    return response;
}

static void send_part(struct response *response, const char *text, bool is_last)
{
    buffer_append(&response->unsent, str_from(text));
    response_send(response, sent.bytes.len ? NULL : &(struct http_response){ 0 }, is_last);
}

/* A body that has yet to end decodes as far as it goes, and is then reported as corrupt. */
static void assert_readable(enum coding coding, const char *expected, enum coding_result result)
{
    struct buffer text = { 0 };
    assert_true(sent.is_encoded);
    assert_int_equal(coding_decompress(coding, buffer_str(&sent.bytes), SIZE_MAX / 2, &text), result);
    assert_true(buffer_terminate(&text));
    assert_string_equal(text.data, expected);
    buffer_free(&text);
}

static void each_payload_can_be_read_as_it_arrives(void **state)
{
    (void)state;
    static const enum coding codings[] = { CODING_GZIP, CODING_ZSTD };
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        /* The next response gets this one's encoder, and none of its bytes. */
        struct server_exchange exchange;
        struct response *response = open_response(&exchange, codings[i]);
        send_part(response, "abandoned", false);
        response_release(response);

        response = open_response(&exchange, codings[i]);
        send_part(response, "one ", false);
        assert_readable(codings[i], "one ", CODING_CORRUPT);
        send_part(response, "", false);
        send_part(response, "two", false);
        assert_readable(codings[i], "one two", CODING_CORRUPT);
        send_part(response, "", true);
        assert_readable(codings[i], "one two", CODING_DONE);
        response_release(response);
    }
    memory_release_spares();
    assert_int_equal(memory_in_use(), 0);
}

enum { SLICE_BYTES = 128 * 1024 };

/* Text that compresses somewhat. It lasts until the next call. */
static const char *text_of_length(size_t length)
{
    static char text[8 * SLICE_BYTES];
    uint32_t random = (uint32_t)length;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)('a' + ((random = random * 1664525 + 1013904223) >> 28));
    text[length] = '\0';
    return text;
}

static void do_nothing(struct response *response)
{
    (void)response;
}

static void a_large_part_takes_a_turn_for_each_slice(void **state)
{
    (void)state;
    static const size_t lengths[] = { SLICE_BYTES, SLICE_BYTES + 1, 2 * SLICE_BYTES, 5 * SLICE_BYTES + 777 };
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        enum coding coding = i & 1 ? CODING_GZIP : CODING_ZSTD;
        bool is_last = i & 2;
        const char *text = text_of_length(lengths[i / 4]);
        struct server_exchange exchange;
        struct response *response = open_response(&exchange, coding);
        response->on_drained = do_nothing;
        send_part(response, text, is_last);
        for (size_t done = SLICE_BYTES; done < lengths[i / 4]; done += SLICE_BYTES) {
            assert_true(response->flow == HTTP_FLOW_BLOCKED && sent.bytes.len == 0);
            loop_run_once(host.loop, 0);
        }
        assert_readable(coding, text, is_last ? CODING_DONE : CODING_CORRUPT);
        response_release(response);
    }
}

static void a_client_that_leaves_ends_the_work(void **state)
{
    (void)state;
    struct server_exchange exchange;
    struct response *response = open_response(&exchange, CODING_GZIP);
    send_part(response, text_of_length(3 * SLICE_BYTES), true);
    response_release(response);
    exchange.on_abort(&exchange);
    loop_run_once(host.loop, 0);
    memory_release_spares();
    assert_int_equal(memory_in_use(), 0);
}

static void memory_that_runs_out_between_slices_loses_nothing(void **state)
{
    (void)state;
    const char *text = text_of_length(6 * SLICE_BYTES);
    struct server_exchange exchange;
    struct response *response = open_response(&exchange, CODING_GZIP);
    response->on_drained = do_nothing;
    buffer_reserve(&sent.bytes, strlen(text));
    send_part(response, text, true);
    memory_release_spares();
    memory_set_budget(memory_in_use());
    while (response->flow == HTTP_FLOW_BLOCKED)
        loop_run_once(host.loop, 0);
    memory_set_budget(SIZE_MAX);
    assert_true(!sent.is_encoded && str_equal(buffer_str(&sent.bytes), str_from(text)));
    response_release(response);
    memory_release_spares();
}

static void without_memory_a_response_goes_out_as_it_is(void **state)
{
    (void)state;
    memory_set_budget(64 * 1024);
    struct server_exchange exchange;
    struct response *response = open_response(&exchange, CODING_ZSTD);
    send_part(response, "long enough", true);
    assert_false(sent.is_encoded);
    assert_true(str_equal(buffer_str(&sent.bytes), STR("long enough")));
    response_release(response);
    memory_set_budget(SIZE_MAX);
    memory_release_spares();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(negotiates_by_weight),
        cmocka_unit_test(each_payload_can_be_read_as_it_arrives),
        cmocka_unit_test(a_large_part_takes_a_turn_for_each_slice),
        cmocka_unit_test(a_client_that_leaves_ends_the_work),
        cmocka_unit_test(memory_that_runs_out_between_slices_loses_nothing),
        cmocka_unit_test(without_memory_a_response_goes_out_as_it_is),
    };
    host.loop = loop_create();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
