/* Records errors and hints, words their parts, and writes them out. */
#include "composer/model.h"

#include "base/json.h"
#include "base/utf8.h"
#include "schema/language/printer.h"

enum { MAX_PLACES = 8, MAX_LISTED_NAMES = 8, MAX_QUOTED_BYTES = 200, MAX_CANDIDATES = 2000 };

/* After these the graph still means what its author wanted, so the next stage may look for more. */
static const char *const harmless_codes[] = {
    "AUTH_REQUIREMENTS_APPLIED_ON_INTERFACE",
    "COST_APPLIED_TO_INTERFACE_FIELD",
    "ENUM_VALUE_MISMATCH",
    "EXTERNAL_ARGUMENT_DEFAULT_MISMATCH",
    "EXTERNAL_UNUSED",
    "FIELD_ARGUMENT_DEFAULT_MISMATCH",
    "INPUT_FIELD_DEFAULT_MISMATCH",
    "INVALID_FIELD_SHARING",
    "INVALID_SHAREABLE_USAGE",
    "LINK_IMPORT_NAME_MISMATCH",
    "LIST_SIZE_APPLIED_TO_NON_LIST",
    "LIST_SIZE_INVALID_ASSUMED_SIZE",
    "LIST_SIZE_INVALID_SIZED_FIELD",
    "LIST_SIZE_INVALID_SLICING_ARGUMENT",
    "MERGED_DIRECTIVE_APPLICATION_ON_EXTERNAL",
    "MISSING_TRANSITIVE_AUTH_REQUIREMENTS",
    "REQUIRED_ARGUMENT_MISSING_IN_SOME_SUBGRAPH",
    "REQUIRED_INPUT_FIELD_MISSING_IN_SOME_SUBGRAPH",
};

static bool is_harmless(const char *code)
{
    for (size_t i = 0; i < COUNT_OF(harmless_codes); i++)
        if (strcmp(code, harmless_codes[i]) == 0)
            return true;
    return false;
}

__attribute__((format(printf, 4, 0))) static struct compose_problem *
record(struct composer *composer, bool is_error, const char *code, const char *format, va_list arguments)
{
    struct composition *result = composer->result;
    compose_problems *list = is_error ? &result->errors : &result->hints;
    guard_spend(50);
    composer->blocking_errors += is_error && !is_harmless(code);
    if (list->count == COMPOSE_MAX_PROBLEMS) {
        ++*(is_error ? &result->unlisted_errors : &result->unlisted_hints);
        return ARENA_NEW(composer->arena, struct compose_problem);
    }
    struct buffer text = buffer_in(composer->arena);
    buffer_vformat(&text, format, arguments);
    struct compose_problem *problem = ARENA_NEW(&result->arena, struct compose_problem);
    problem->code = arena_copy(&result->arena, str_from(code)).ptr;
    problem->fix = arena_copy(&result->arena, buffer_need(&text));
    problem->message = str_cut(&problem->fix, '\n');
    VEC_PUSH(&result->arena, *list, problem);
    return problem;
}

static void add_place(struct composer *composer, struct compose_problem *problem, const struct sdl *subgraph,
                      size_t offset)
{
    if (!problem->code || !subgraph->source || problem->places.count == MAX_PLACES)
        return;
    struct compose_place place = { subgraph->source, offset == DIAG_NO_OFFSET ? 0 : (uint32_t)offset };
    VEC_EACH (known, problem->places)
        if (known.source == place.source && known.offset == place.offset)
            return;
    VEC_PUSH(&composer->result->arena, problem->places, place);
}

void report_also(struct composer *composer, struct compose_problem *problem, const struct part *part)
{
    if (!part)
        return;
    add_place(composer, problem, part->home, part->offset);
    for (uint32_t i = 0; i < part->sources.count && i < MAX_PLACES; i++)
        report_also(composer, problem, part->sources.items[i]);
}

struct compose_problem *report(struct composer *composer, const char *code, const struct part *part,
                               const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct compose_problem *problem = record(composer, true, code, format, arguments);
    va_end(arguments);
    report_also(composer, problem, part);
    return problem;
}

struct compose_problem *report_at(struct composer *composer, const char *code, const struct sdl *subgraph,
                                  size_t offset, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct compose_problem *problem = record(composer, true, code, format, arguments);
    va_end(arguments);
    add_place(composer, problem, subgraph, offset);
    return problem;
}

struct compose_problem *report_hint(struct composer *composer, const char *code, const struct part *part,
                                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct compose_problem *problem = record(composer, false, code, format, arguments);
    va_end(arguments);
    report_also(composer, problem, part);
    return problem;
}

const char *say_buffer(struct buffer *text)
{
    guard_spend((int64_t)text->len);
    buffer_terminate(text);
    return buffer_need(text).ptr;
}

const char *say(struct composer *composer, const char *format, ...)
{
    struct buffer text = buffer_in(composer->arena);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    return say_buffer(&text);
}

const char *say_part(struct composer *composer, const struct part *part)
{
    if (part->kind == PART_DIRECTIVE)
        return say(composer, "@%s", part->name.ptr);
    if (!part->parent)
        return part->name.ptr;
    return say(composer, part->kind == PART_ARGUMENT ? "%s(%s:)" : "%s.%s", say_part(composer, part->parent),
               part->name.ptr);
}

const char *say_type(struct composer *composer, struct part_type type)
{
    struct buffer text = buffer_in(composer->arena);
    part_type_write(&text, type);
    return say_buffer(&text);
}

const char *say_value(struct composer *composer, const struct ast_value *value)
{
    if (!value)
        return "none";
    struct buffer text = buffer_in(composer->arena);
    print_value(&text, value);
    guard_spend((int64_t)text.len);
    if (text.len > MAX_QUOTED_BYTES) {
        text.len = utf8_prefix(buffer_str(&text), MAX_QUOTED_BYTES).len;
        buffer_append(&text, STR("..."));
    }
    return say_buffer(&text);
}

const char *say_kind(const struct part *part)
{
    static const char *const kinds[] = {
        [PART_SCHEMA] = "the schema",
        [PART_SCALAR] = "a scalar",
        [PART_OBJECT] = "an object type",
        [PART_FIELD] = "a field",
        [PART_ARGUMENT] = "an argument",
        [PART_INTERFACE] = "an interface",
        [PART_UNION] = "a union",
        [PART_ENUM] = "an enum",
        [PART_ENUM_VALUE] = "an enum value",
        [PART_INPUT_OBJECT] = "an input type",
        [PART_INPUT_FIELD] = "an input field",
        [PART_DIRECTIVE] = "a directive",
    };
    return part_has(part, KNOWN_INTERFACE_OBJECT) ? "an @interfaceObject" : kinds[part->kind];
}

static const char *say_list(struct composer *composer, parts list, bool of_subgraphs)
{
    struct buffer text = buffer_in(composer->arena);
    if (of_subgraphs)
        buffer_append(&text, list.count == 1 ? STR("subgraph ") : STR("subgraphs "));
    VEC_EACH (part, list) {
        if (part_index == MAX_LISTED_NAMES) {
            buffer_format(&text, " and %u more", list.count - MAX_LISTED_NAMES);
            break;
        }
        if (part_index > 0)
            buffer_append(&text, part_index + 1 == list.count ? STR(" and ") : STR(", "));
        buffer_format(&text, "\"%s\"", of_subgraphs ? part->home->name : say_part(composer, part));
    }
    return say_buffer(&text);
}

const char *say_names(struct composer *composer, parts list)
{
    return say_list(composer, list, false);
}

const char *say_subgraphs(struct composer *composer, parts list)
{
    return say_list(composer, list, true);
}

const char *say_nearest(struct composer *composer, struct str name, parts candidates)
{
    const struct part *nearest = NULL;
    size_t least = name.len / 4 + 2;
    if (composer->result->errors.count == COMPOSE_MAX_PROBLEMS)
        return "";
    for (uint32_t i = 0; i < candidates.count && i < MAX_CANDIDATES; i++) {
        guard_spend(20);
        size_t distance = edit_distance(name, candidates.items[i]->name);
        if (distance < least) {
            least = distance;
            nearest = candidates.items[i];
        }
    }
    return nearest ? say(composer, " Did you mean \"%s\"?", nearest->name.ptr) : "";
}

/* Messages quote schemas, whose control characters would act on the terminal. */
static void write_line(struct buffer *out, const char *lead, struct str text)
{
    if (text.len == 0)
        return;
    buffer_append(out, str_from(lead));
    utf8_write_blanked(out, text);
    buffer_append_char(out, '\n');
}

static void write_problem(struct buffer *out, const char *severity, const struct compose_problem *problem)
{
    buffer_format(out, "%s %s", severity, problem->code);
    write_line(out, ": ", problem->message);
    VEC_EACH (place, problem->places) {
        struct diag diag;
        diag_fail(&diag, place.offset, "in subgraph \"%.*s\"", STR_ARG(place.source->name));
        utf8_write_printable(out, place.source->origin);
        diag_render(&diag, "", place.source->sdl, out);
    }
    write_line(out, "Operation: ", problem->operation);
    write_line(out, "Fix: ", problem->fix);
    buffer_append_char(out, '\n');
}

void composition_write_problems(const struct composition *composition, struct buffer *out)
{
    bool has_failed = composition->errors.count > 0;
    const compose_problems *list = has_failed ? &composition->errors : &composition->hints;
    uint32_t unlisted = has_failed ? composition->unlisted_errors : composition->unlisted_hints;
    VEC_EACH (problem, *list)
        write_problem(out, has_failed ? "error" : "hint", problem);
    if (unlisted > 0)
        buffer_format(out, "%u more are not listed.\n", unlisted);
}

static void write_member(struct buffer *out, const char *lead, struct str text)
{
    if (text.len == 0)
        return;
    buffer_append(out, str_from(lead));
    json_write_string(out, text);
}

static void write_json_list(struct buffer *out, const compose_problems *list)
{
    buffer_append_char(out, '[');
    VEC_EACH (problem, *list) {
        buffer_format(out, "%s{\"code\":\"%s\"", problem_index > 0 ? "," : "", problem->code);
        write_member(out, ",\"message\":", problem->message);
        write_member(out, ",\"fix\":", problem->fix);
        write_member(out, ",\"operation\":", problem->operation);
        buffer_append(out, STR(",\"locations\":["));
        VEC_EACH (place, problem->places) {
            struct diag_position position = diag_locate(place.source->sdl, place.offset);
            buffer_format(out, "%s{\"line\":%u,\"column\":%u", place_index > 0 ? "," : "", position.line,
                          position.column);
            write_member(out, ",\"subgraph\":", place.source->name);
            write_member(out, ",\"file\":", place.source->origin);
            buffer_append_char(out, '}');
        }
        buffer_append(out, STR("]}"));
    }
    buffer_append_char(out, ']');
}

void composition_write_json(const struct composition *composition, struct buffer *out)
{
    write_member(out, "{\"supergraph\":", composition->supergraph);
    if (composition->supergraph.len == 0) {
        buffer_append(out, STR("{\"errors\":"));
        write_json_list(out, &composition->errors);
    }
    buffer_append(out, STR(",\"hints\":"));
    write_json_list(out, &composition->hints);
    buffer_append(out, STR("}\n"));
}
