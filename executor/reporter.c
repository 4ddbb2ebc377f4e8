#include "executor/reporter.h"

#include "base/json.h"

static const char *const complaint_texts[] = {
    [COMPLAINT_NULL] = "Cannot return null for non-nullable field",
    [COMPLAINT_HIDDEN] = "Invalid value found for field",
    [COMPLAINT_WRONG_VALUE] = "Invalid value found for field",
    [COMPLAINT_MISSING] = "The subgraph's answer lacks field",
    [COMPLAINT_UNKNOWN_TYPE] = "Could not determine the type of the object in field",
    [COMPLAINT_DISAGREEMENT] = "Subgraphs disagree about the length or type of field",
};

static bool open_error(struct reporter *reporter)
{
    if (reporter->errors_left == 0 || reporter->text.len > reporter->max_bytes) {
        reporter->has_dropped = true;
        return false;
    }
    reporter->errors_left--;
    buffer_append(&reporter->text, STR(",{\"message\":"));
    return true;
}

void reporter_write_path(const struct reporter *reporter, const struct position *position, struct buffer *out)
{
    if (!position) {
        buffer_append(out, reporter->path);
        return;
    }
    reporter_write_path(reporter, position->up, out);
    struct str key = program_str(reporter->program, position->output->key);
    if (position->level == 0) {
        buffer_append(out, (struct str){ key.ptr, key.len - 1 });
    } else {
        buffer_append_char(out, ',');
        buffer_append_decimal(out, position->index);
    }
}

static void close_error(struct reporter *reporter, const struct position *position, struct str rest,
                        struct str extensions)
{
    struct buffer *out = &reporter->text;
    if (position || reporter->path.len + rest.len > 0) {
        buffer_append(out, STR(",\"path\":"));
        size_t start = out->len;
        reporter_write_path(reporter, position, out);
        buffer_append(out, rest);
        buffer_append_char(out, ']');
        if (!out->failed)
            out->data[start] = '[';
    }
    if (extensions.len > 0) {
        buffer_append(out, STR(",\"extensions\":"));
        buffer_append(out, extensions);
    }
    buffer_append_char(out, '}');
}

void reporter_add(struct reporter *reporter, struct field_error *error, const struct position *position,
                  struct str rest)
{
    if (!open_error(reporter))
        return;
    error->round = error->round ? error->round : reporter->round;
    buffer_append(&reporter->text, error->message);
    close_error(reporter, position, rest, error->extensions);
}

static bool is_for_this_round(const struct reporter *reporter, const struct field_error *error)
{
    return !reporter->fetches || (reporter->fetches[error->fetch].is_settled &&
                                  (error->round == 0 || error->round == reporter->round));
}

bool reporter_add_notes(struct reporter *reporter, const struct noted_cell *noted,
                        const struct position *position)
{
    bool has_any = false;
    for (const struct note *note = noted->first; note && !(has_any && reporter->has_dropped);
         note = note->next) {
        /* A null is explained in every part that has it. */
        if ((note->yields && note->error->is_blamed) ||
            (!cell_is_null(noted->value) && !is_for_this_round(reporter, note->error)))
            continue;
        reporter_add(reporter, note->error, position, note->rest);
        has_any = true;
    }
    return has_any;
}

static void add_complaint(struct reporter *reporter, enum complaint complaint,
                          const struct position *position)
{
    if (!open_error(reporter))
        return;
    struct buffer *out = &reporter->text;
    buffer_append_char(out, '"');
    buffer_append(out, str_from(complaint_texts[complaint]));
    buffer_append_char(out, ' ');
    json_write_escaped(out, position ? program_str(reporter->program, position->output->field) : STR("data"));
    buffer_append(out, STR(".\""));
    close_error(reporter, position, (struct str){ 0 }, STR("{\"code\":\"" CODE_VALIDATION_FAILED "\"}"));
}

void reporter_complain(struct reporter *reporter, enum complaint complaint, const struct position *position)
{
    if (!reporter->hides_violations) {
        add_complaint(reporter, complaint, position);
        return;
    }
    /* They have a limit of their own, and reaching it is no error. */
    struct reporter apart = *reporter;
    apart.text = reporter->violations;
    apart.errors_left = reporter->violations_left;
    add_complaint(&apart, complaint, position);
    reporter->violations = apart.text;
    reporter->violations_left = apart.errors_left;
}

void reporter_add_planned(struct reporter *reporter, const struct position *position)
{
    if (!open_error(reporter))
        return;
    json_write_string(&reporter->text, program_str(reporter->program, position->output->text));
    close_error(reporter, position, (struct str){ 0 }, STR("{\"code\":\"BAD_USER_INPUT\"}"));
}

void reporter_add_denial(struct reporter *reporter, const struct position *position)
{
    if (reporter->denials != DENIALS_IN_PLACE || !open_error(reporter))
        return;
    buffer_append(&reporter->text, STR(DENIAL_MESSAGE));
    close_error(reporter, position, (struct str){ 0 }, STR(DENIAL_EXTENSIONS));
}

void reporter_list_denials(struct reporter *reporter)
{
    const struct program *program = reporter->program;
    for (uint32_t i = 0; i < program->denials.count && open_error(reporter); i++) {
        buffer_append(&reporter->text, STR(DENIAL_MESSAGE ",\"path\":"));
        buffer_append(&reporter->text, program_str(program, program->denials.items[i]));
        close_error(reporter, NULL, (struct str){ 0 }, STR(DENIAL_EXTENSIONS));
    }
}

void reporter_finish(struct reporter *reporter, struct execution *e)
{
    for (struct field_error *error = e->first_pathless; error; error = error->next)
        if (error->round == 0 && is_for_this_round(reporter, error))
            reporter_add(reporter, error, NULL, error->position);
    bool must_say = (reporter->has_dropped || e->dropped_errors) && !e->has_said_dropped;
    e->has_said_dropped |= must_say;
    if (must_say)
        buffer_format(&reporter->text,
                      ",{\"message\":\"Further errors were left out: limits.max_errors is %u.\","
                      "\"extensions\":{\"code\":\"MAX_ERRORS_LIMIT\"}}",
                      execution_max_errors(e));
}
