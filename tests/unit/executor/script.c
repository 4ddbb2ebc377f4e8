#include "tests/unit/executor/script.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/json.h"

enum { MAX_OPEN = 16, MAX_RESPONSE_DEPTH = 1000 };

struct player {
    const struct script *script;
    struct arena arena;
    const struct program *program;
    struct execution *execution;
    struct subgraph_request *open[MAX_OPEN];
    size_t open_count;
    struct splitter splitter;
    bool is_out_of_memory;
};

static struct buffer with_quotes(const char *text)
{
    struct buffer out = { 0 };
    for (; *text; text++)
        buffer_append_char(&out, (char)(*text == '\'' ? '"' : *text));
    buffer_terminate(&out);
    return out;
}

bool script_text_is(const char *name, struct str got, const char *expected)
{
    struct buffer wanted = with_quotes(expected);
    bool is_same = str_equal(got, buffer_str(&wanted));
    if (!is_same)
        print_error("%s\n  expected %s\n       got %.*s\n", name, wanted.data, STR_ARG(got));
    buffer_free(&wanted);
    return is_same;
}

static void collect_requests(struct player *p)
{
    for (struct subgraph_request *request; (request = test_next_request(p->execution, &p->splitter));) {
        assert_true(p->open_count < MAX_OPEN);
        p->open[p->open_count++] = request;
    }
    p->is_out_of_memory |= p->arena.failed;
}

static struct subgraph_request **find_request(struct player *p, const char *subgraph)
{
    for (size_t i = 0; i < p->open_count; i++) {
        struct program_text name = p->program->fetches.items[p->open[i]->fetch].subgraph_name;
        if (str_equal(program_str(p->program, name), str_from(subgraph)))
            return &p->open[i];
    }
    fail_msg("%s: no request to %s is open", p->script->name, subgraph);
    return NULL;
}

static void close_request(struct player *p, struct subgraph_request **place)
{
    for (p->open_count--; place < p->open + p->open_count; place++)
        place[0] = place[1];
}

static void check_request(struct player *p, struct subgraph_request *request, const char *sent)
{
    struct str body = execution_body(p->execution, request);
    if (p->arena.failed)
        return;
    struct arena arena = { 0 };
    struct diag diag = { 0 };
    struct buffer part = with_quotes(sent ? sent : "");
    bool is_right = json_parse(&arena, body, MAX_RESPONSE_DEPTH, &diag) && !part.failed &&
                    memmem(body.ptr, body.len, part.data, part.len) &&
                    execution_body(p->execution, request).ptr == body.ptr;
    const char *at = body.ptr;
    for (uint32_t i = 0; i < request->entity_count && is_right; i++) {
        struct str each = execution_entity(p->execution, request, i).representation;
        at = memmem(at + 1, (size_t)(body.ptr + body.len - at - 1), each.ptr, each.len);
        is_right = at && json_member(json_parse(&arena, each, MAX_RESPONSE_DEPTH, &diag), STR("__typename"));
    }
    if (!is_right && diag.kind != DIAG_OUT_OF_MEMORY && !part.failed)
        fail_msg("%s: expected %s in %.*s", p->script->name, part.data, STR_ARG(body));
    arena_free(&arena);
    buffer_free(&part);
}

static void check_entity(struct player *p, struct requested_entity entity, const char *sent)
{
    char got[256];
    (void)snprintf(got, sizeof got, "%.*s %.*s %s",
                   STR_ARG(program_str(p->program, entity.target->type_name)), STR_ARG(entity.representation),
                   entity.contexts.len > 0 ? entity.contexts.ptr : "-");
    for (char *quote; (quote = strchr(got, '"'));)
        *quote = '\'';
    assert_true(entity.is_left);
    if (sent)
        assert_string_equal(got, sent);
}

static void play_entities(struct player *p, struct subgraph_request *request, const struct script_step *step,
                          struct blob *answer)
{
    uint32_t indexes[MAX_OPEN];
    uint32_t count = 0;
    for (; step->entities[count]; count++) {
        indexes[count] = (uint32_t)(step->entities[count] - '0');
        check_entity(p, execution_entity(p->execution, request, indexes[count]), step->sent);
    }
    if (strcmp(step->answer, FORK) == 0) {
        p->open[p->open_count] = execution_fork(p->execution, request, indexes, count);
        p->open_count += p->open[p->open_count] != NULL;
        return;
    }
    struct buffer json = buffer_in(&p->arena);
    buffer_append(&json, answer->bytes);
    for (uint32_t i = 0; i < count && buffer_terminate(&json); i++) {
        bool is_taken = execution_restore_entity(p->execution, request, indexes[i], buffer_str(&json));
        assert_true(p->arena.failed || is_taken != step->is_refused);
        assert_int_equal(execution_entity(p->execution, request, indexes[i]).is_left, !is_taken);
    }
}

static enum answer_verdict play_step(struct player *p, const struct script_step *step)
{
    enum answer_verdict verdict = ANSWER_GOOD;
    if (strcmp(step->answer, ABANDON) == 0) {
        execution_abandon(p->execution, "LATE", STR("out of time"));
        return verdict;
    }
    struct subgraph_request **place = find_request(p, step->subgraph);
    struct subgraph_request *request = *place;
    struct buffer answer = with_quotes(step->answer);
    struct blob *blob = blob_from(&answer, 0);
    p->is_out_of_memory |= !blob;
    if (!blob)
        return verdict;
    if (step->entities) {
        play_entities(p, request, step, blob);
    } else {
        check_request(p, request, step->sent);
        if (strcmp(step->answer, DOWN) == 0)
            execution_fail(p->execution, request,
                           (struct fetch_failure){ .code = "DOWN", .reason = STR("it is \"down\"") });
        else
            verdict = execution_answer(p->execution, request, step->status ? step->status : 200, blob);
    }
    if (!step->entities || request->entities_left == 0)
        close_request(p, place);
    blob_release(blob);
    return verdict;
}

static void play(struct player *p, struct script_result *result)
{
    const struct script *script = p->script;
    collect_requests(p);
    for (size_t i = 0; i < MAX_SCRIPT_STEPS && script->steps[i].answer && !p->is_out_of_memory; i++) {
        result->verdicts[i] = play_step(p, &script->steps[i]);
        collect_requests(p);
    }
    if (p->is_out_of_memory && !p->arena.failed)
        return;
    if (!p->is_out_of_memory && p->open_count > 0)
        fail_msg("%s: unanswered: %.*s", script->name, STR_ARG(execution_body(p->execution, p->open[0])));
    assert_int_equal(execution_is_done(p->execution), p->open_count == 0);
    result->outcome = test_write(p->execution, &result->response);
}

struct script_result script_run(const struct script *script)
{
    struct error_policy policies[TEST_SUBGRAPH_COUNT];
    for (size_t i = 0; i < TEST_SUBGRAPH_COUNT; i++)
        policies[i] = script->policy ? *script->policy : (struct error_policy){ .shows_message = true };
    struct execution_options options = { .error_policies = policies,
                                         .max_response_bytes = script->max_response_bytes,
                                         .max_errors = script->max_errors };
    struct script_result result = { .outcome = EXECUTION_OUT_OF_MEMORY };
    struct player p = { .script = script, .splitter.max = script->max_entities };
    struct compiled compiled = test_compile(&p.arena, str_from(script->query), script->variables);
    if (!compiled.program && compiled.diag.kind != DIAG_OUT_OF_MEMORY)
        fail_msg("%s: %s", script->name, compiled.diag.message);
    p.program = compiled.program;
    p.execution = p.program ? execution_start(&p.arena, p.program, compiled.values, &options) : NULL;
    if (p.execution)
        play(&p, &result);
    execution_end(p.execution);
    compiled_free(&compiled);
    arena_free(&p.arena);
    return result;
}

static void append_digest(struct buffer *out, const struct json_value *error)
{
    const struct json_value *path = json_member(error, STR("path"));
    for (const struct json_value *segment = path ? path->first : NULL; segment; segment = segment->next) {
        buffer_append(out, segment->kind == JSON_KIND_STRING ? segment->text : segment->raw);
        buffer_append(out, segment->next ? STR(".") : STR(""));
    }
    const struct json_value *code = json_member(json_member(error, STR("extensions")), STR("code"));
    buffer_format(out, ": %.*s%s", STR_ARG((code ? code : json_member(error, STR("message")))->text),
                  error->next ? "; " : "");
}

static bool is_expected(const struct script *script, const struct script_result *result)
{
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *root =
        json_parse(&arena, buffer_str(&result->response), MAX_RESPONSE_DEPTH, &diag);
    if (!root)
        fail_msg("%s: %s %.*s", script->name, diag.message, STR_ARG(buffer_str(&result->response)));
    const struct json_value *errors = json_member(root, STR("errors"));
    struct buffer digest = buffer_in(&arena);
    for (const struct json_value *error = errors ? errors->first : NULL; error; error = error->next)
        append_digest(&digest, error);
    assert_int_equal(result->outcome, errors ? EXECUTION_WITH_ERRORS : EXECUTION_CLEAN);
    bool has_data = script_text_is(script->name, json_member(root, STR("data"))->raw, script->data);
    bool has_errors = script_text_is(script->name, buffer_str(&digest), script->errors ? script->errors : "");
    arena_free(&arena);
    return has_data && has_errors;
}

static void fail_each_allocation(const struct script *script, struct str response)
{
#ifdef MEMORY_FAULT_INJECTION
    size_t in_use = memory_in_use();
    size_t refusals = 0;
    for (size_t nth = 1, has_failed = true; has_failed; nth++) {
        memory_fail_at(nth);
        struct script_result result = script_run(script);
        has_failed = !memory_fault_pending();
        memory_fail_at(0);
        refusals += result.outcome == EXECUTION_OUT_OF_MEMORY;
        if (!str_equal(buffer_str(&result.response),
                       result.outcome == EXECUTION_OUT_OF_MEMORY ? STR("") : response))
            fail_msg("%s: allocation %zu failed: %.*s", script->name, nth,
                     STR_ARG(buffer_str(&result.response)));
        buffer_free(&result.response);
        assert_int_equal(memory_in_use(), in_use);
    }
    assert_true(refusals > 0);
#else
    (void)script;
    (void)response;
#endif
}

void scripts_check(const struct script *scripts, size_t count)
{
    size_t failures = 0;
    for (const struct script *script = scripts; script < scripts + count; script++) {
        struct script_result result = script_run(script);
        if (is_expected(script, &result))
            fail_each_allocation(script, buffer_str(&result.response));
        else
            failures++;
        buffer_free(&result.response);
    }
    assert_int_equal(failures, 0);
}
