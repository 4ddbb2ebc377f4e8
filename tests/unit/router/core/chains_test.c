/* The three chains, with features of this test's own in place of the router's. Each step writes its name in a
 * journal, and does what the case asks of that name. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "router/config/config.h"
#include "router/core/fetch.h"
#include "tests/unit/router/host.h"

/* A case names at most one step that suspends the first time that it runs, and one that answers. */
struct row {
    const char *suspends, *answers;
    bool is_cancelled; /* while it is suspended */
    bool is_stream;    /* of three payloads, in place of the execution */
    const char *journal;
};

static struct {
    const struct row *row;
    struct buffer journal;
    bool has_suspended, has_ended;
    void (*resume)(void); /* set while a step is suspended */
    struct request request;
    struct fetch *fetch;
} run;

static enum step_result act(const char *name, void (*resume)(void))
{
    buffer_format(&run.journal, "%s%s", run.journal.len > 0 ? " " : "", name);
    if (run.row->suspends && strcmp(name, run.row->suspends) == 0 && !run.has_suspended) {
        run.has_suspended = true;
        run.resume = resume;
        return STEP_SUSPEND;
    }
    return run.row->answers && strcmp(name, run.row->answers) == 0 ? STEP_ANSWERED : STEP_CONTINUE;
}

static void resume_request(void)
{
    request_resume(&run.request);
}

static void resume_fetch(void)
{
    fetch_resume(run.fetch);
}

static void resume_payload(void)
{
    request_resume_payload(&run.request);
}

static enum step_result act_on_request(const char *name)
{
    enum step_result result = act(name, resume_request);
    return result == STEP_ANSWERED
               ? request_refuse_with(&run.request, OUTCOME_INVALID, "NO", DIAG_NO_OFFSET, "No.")
               : result;
}

/* The result is gone on return, as one from the network would be. */
static void give_data(struct fetch *fetch, struct str json, bool is_resumed)
{
    struct buffer text = { 0 };
    buffer_append(&text, json);
    const struct fetch_result result = { blob_from(&text, 0), .status = 200 };
    if (is_resumed)
        fetch_resume_with(fetch, &result);
    else
        fetch_answer(fetch, &result);
    blob_release(result.body);
}

/* A step's state starts zeroed, and stays its own. */
static enum step_result act_on_fetch(const char *name, struct fetch *fetch, char *state)
{
    assert_true(*state == name[0] || (*state == 0 && !fetch->result));
    *state = name[0];
    run.fetch = fetch;
    enum step_result result = act(name, resume_fetch);
    if (result == STEP_ANSWERED)
        give_data(fetch, STR("{\"data\":{\"n\":2}}"), false);
    return result;
}

static enum step_result act_on_payload(const char *name, struct payload *payload)
{
    enum step_result result = act(name, resume_payload);
    if (result == STEP_ANSWERED && payload->is_open) {
        extensions_add(&payload->json, STR("by"));
        buffer_format(&payload->json, "\"%c\"", name[0]);
    }
    return result;
}

/* clang-format off */
#define TEST_FEATURE(x, is_skipped) \
    static enum step_result x##_run(struct request *r) { (void)r; return act_on_request(#x ".run"); } \
    static void x##_end(struct request *r) { (void)r; act(#x ".end", NULL); } \
    static enum step_result x##_out(struct fetch *f, void *s) { return act_on_fetch(#x ".out", f, s); } \
    static enum step_result x##_back(struct fetch *f, void *s) { return act_on_fetch(#x ".back", f, s); } \
    static void x##_cancel(struct fetch *f, void *s) { act_on_fetch(#x ".cancel", f, s); } \
    static enum step_result x##_payload(struct request *r, struct payload *p) \
        { (void)r; return act_on_payload(#x ".payload", p); } \
    static void x##_drop(struct request *r) { (void)r; act(#x ".drop", NULL); } \
    static enum step_result x##_begin(struct response *r, const struct worker_state *w) \
        { (void)r; (void)w; return act(#x ".begin", NULL); } \
    static enum step_result x##_send(struct response *r, struct response_part *p) \
        { (void)r; (void)p; return act(#x ".send", NULL); } \
    static void x##_close(struct response *r) { (void)r; act(#x ".close", NULL); } \
    static struct feature x##_feature = { .steps = (const struct step[]){ \
        { PHASE_CHECK_PLAN, .request = { x##_run, x##_end, .is_skipped_on_recheck = is_skipped } }, \
        { PHASE_LIMIT, .fetch = { x##_out, x##_back, x##_cancel, .state_size = 1 } }, \
        { PHASE_PAYLOAD, .payload = { x##_payload, x##_drop } }, \
        { PHASE_RESPOND, .response = { x##_begin, x##_send, x##_close } }, \
        { 0 } } };
TEST_FEATURE(a, false)
TEST_FEATURE(b, true)
/* clang-format on */

static void answer_as_subgraph(void)
{
    give_data(run.fetch, STR("{\"data\":{\"n\":1}}"), true);
}

static enum step_result play_subgraph(struct fetch *fetch, void *state)
{
    (void)state;
    run.fetch = fetch;
    run.resume = answer_as_subgraph;
    return STEP_SUSPEND;
}

/* It does not wait while it is held back, so that the chain must keep the order. */
static enum step_result stream(struct request *request)
{
    if (!run.row->is_stream)
        return STEP_CONTINUE;
    for (char text[] = "1"; text[0] < '3'; text[0]++)
        request_send_event(request, str_from(text));
    return request_respond(request, &(struct payload){ .kind = PAYLOAD_EVENT, .shared = STR("3") });
}

static bool never(const struct generation *generation)
{
    (void)generation;
    return false;
}

/* It is listed first, but its phases decide. */
static struct feature props_feature = { .steps = (const struct step[]){
                                            { PHASE_DISPATCH, .request.run = stream },
                                            { PHASE_SHARE, .fetch.out = play_subgraph },
                                            { PHASE_ADMIT, never, .request.run = a_run },
                                            { 0 },
                                        } };

extern struct feature prepare_feature, execute_feature;
struct feature *const features[] = { &prepare_feature, &execute_feature, &props_feature,
                                     &a_feature,       &b_feature,       NULL };

static bool take_payload(struct request *request, struct payload *payload)
{
    (void)request;
    struct str json = payload_json(payload);
    buffer_format(&run.journal, " <%.*s>%s",
                  STR_ARG(payload->outcome == OUTCOME_EXECUTED ? json : payload->reason),
                  payload->is_last ? "." : "");
    buffer_free(&payload->json);
    return true;
}

static void note_end(struct request *request)
{
    (void)request;
    run.has_ended = true;
}

static struct request_host host;

static void check_journal(void)
{
    assert_true(buffer_terminate(&run.journal));
    assert_string_equal(run.journal.data, run.row->journal);
    buffer_free(&run.journal);
}

static void check(const struct row *row, step_chain chain)
{
    static const struct request_adapter adapter = { take_payload, note_end };
    struct arena arena = { 0 };
    struct response response = { .arena = &arena };
    memset(&run, 0, sizeof run);
    run.row = row;
    run.request = (struct request){ &adapter, &arena, &response, .params.query = STR("{ n }") };
    request_run(&run.request, &host, chain);
    while (!run.has_ended) {
        void (*resume)(void) = run.resume;
        run.resume = NULL;
        if (!resume)
            loop_run_once(host.loop, 0);
        else if (row->is_cancelled && run.has_suspended)
            request_abandon(&run.request);
        else
            resume();
    }
    check_journal();
    arena_free(&arena);
}

#define RUN "a.run b.run "
#define FETCH "a.out b.out b.back a.back "
#define PAYLOAD "a.payload b.payload "
#define DATA(n) "<{\"data\":{\"n\":" #n "}}>. "
#define END "b.end a.end"

static const struct row rows[] = {
    { .journal = RUN FETCH PAYLOAD DATA(1) END },

    { .suspends = "a.run", .journal = "a.run " RUN FETCH PAYLOAD DATA(1) END },
    { .answers = "a.run", .journal = "a.run " PAYLOAD "<No.>. a.end" },
    { .suspends = "b.run", .is_cancelled = true, .journal = RUN END },

    { .suspends = "a.out", .journal = RUN "a.out " FETCH PAYLOAD DATA(1) END },
    { .suspends = "b.back", .journal = RUN "a.out b.out b.back b.back a.back " PAYLOAD DATA(1) END },
    { .answers = "b.out", .journal = RUN "a.out b.out a.back " PAYLOAD DATA(2) END },
    { .answers = "b.back", .journal = RUN FETCH PAYLOAD DATA(2) END },
    { .suspends = "a.back",
      .answers = "b.out",
      .journal = RUN "a.out b.out a.back a.back " PAYLOAD DATA(2) END },
    { .suspends = "a.out", .is_cancelled = true, .journal = RUN "a.out a.cancel " END },
    { .suspends = "b.out", .is_cancelled = true, .journal = RUN "a.out b.out b.cancel a.cancel " END },
    { .suspends = "a.back", .is_cancelled = true, .journal = RUN FETCH "a.cancel " END },

    { .suspends = "b.payload", .journal = RUN FETCH PAYLOAD "b.payload " DATA(1) END },
    { .answers = "a.payload",
      .journal = RUN FETCH "a.payload <{\"data\":{\"n\":1},\"extensions\":{\"by\":\"a\"}}>. " END },
    { .suspends = "b.payload", .is_cancelled = true, .journal = RUN FETCH PAYLOAD "b.drop " END },
    { .suspends = "a.payload",
      .is_stream = true,
      .journal = RUN "a.payload " PAYLOAD "<1> " PAYLOAD "<2> " PAYLOAD "<3>. " END },
    { .answers = "a.payload", .is_stream = true, .journal = RUN "a.payload <1>. " END },
    { .suspends = "a.payload",
      .is_stream = true,
      .is_cancelled = true,
      .journal = RUN "a.payload a.drop " END },
};

static void steps_suspend_answer_and_are_cancelled_in_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check(&rows[i], host_chains(&host)->request);
}

static void a_step_is_in_the_recheck_unless_it_opts_out(void **state)
{
    (void)state;
    check(&(struct row){ .journal = "a.run " PAYLOAD "<>. a.end" }, host_chains(&host)->recheck);
}

static enum http_flow take_part(struct response *response, struct response_part *part)
{
    (void)response;
    (void)part;
    return HTTP_FLOW_ENDED;
}

static void let_go(struct response *response)
{
    (void)response;
}

static void bytes_pass_the_steps_in_reverse(void **state)
{
    (void)state;
    struct response response = { .protocol = &(struct response_protocol){ take_part, let_go } };
    run.row = &(struct row){ .journal = "a.begin b.begin b.send a.send b.close a.close" };
    assert_true(response_begin(&response, host.worker_state));
    response_send(&response, &(struct http_response){ 0 }, true);
    response_release(&response);
    check_journal();

    run.row = &(struct row){ .answers = "a.begin", .journal = "a.begin" };
    assert_false(response_begin(&response, host.worker_state));
    check_journal();
}

static int set_up(void **state)
{
    (void)state;
    host_start(&host, loop_create(), ONE_FIELD_SUPERGRAPH, "");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    worker_state_release(host.worker_state);
    loop_destroy(host.loop);
    assert_int_equal(memory_in_use(), 0);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(steps_suspend_answer_and_are_cancelled_in_order),
        TEST(a_step_is_in_the_recheck_unless_it_opts_out),
        TEST(bytes_pass_the_steps_in_reverse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
