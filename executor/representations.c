#include "executor/representations.h"

struct projector {
    struct execution *e;
    struct field_error **cause;
    bool drops_objects; /* for contexts */
};

/* `text` is padded. */
static ALWAYS_INLINE void append(struct buffer *out, struct str text)
{
    if (buffer_reserve(out, text.len)) {
        simd_copy(out->data + out->len, text.ptr, text.len);
        out->len += text.len;
    }
}

static bool fail_as_invalid(const struct projector *p)
{
    struct execution *e = p->e;
    if (!e->invalid_input && (e->invalid_input = arena_alloc(e->arena, sizeof *e->invalid_input))) {
        *e->invalid_input = (struct field_error){
            .message = STR("\"A value that this field depends on is missing or invalid.\""),
            .extensions = STR("{\"code\":\"" CODE_VALIDATION_FAILED "\"}"),
        };
    }
    *p->cause = e->invalid_input;
    return false;
}

static bool fail_by(const struct projector *p, struct cell value)
{
    if (cell_state(value) != CELL_FAILED)
        return fail_as_invalid(p);
    *p->cause = cell_address(value);
    return false;
}

static bool write_null(const struct projector *p, struct cell null, bool is_allowed)
{
    for (const struct subgraph_request *request = p->e->first_with_pathless;
         request && execution_spend(p->e, 1); request = request->next_with_pathless) {
        if (cell_number(null) >= request->first_stamp && cell_number(null) <= request->last_stamp) {
            *p->cause = request->pathless_error;
            return false;
        }
    }
    buffer_append(&p->e->scratch, STR("null"));
    return is_allowed || fail_as_invalid(p);
}

static bool write_member(const struct projector *p, const struct program_member *member, struct row *row);

static bool write_row(const struct projector *p, const struct program_projection *projection, struct row *row)
{
    struct execution *e = p->e;
    struct cell self = *cell_value(&row->self);
    uint32_t branch = cell_is_type(self) ? cell_name(self)->branch : projection->untyped_branch;
    if (branch == PROGRAM_NONE || cell_state(self) == CELL_INVALID)
        return fail_by(p, self);
    /* Shared rows can make a representation far larger than the answers that it comes from. */
    if (!execution_spend(e, sizeof *row) || e->scratch.failed)
        return false;

    struct program_range members = e->program->cases.items[projection->cases.first + branch];
    size_t start = e->scratch.len;
    if (members.count == 0) {
        buffer_append(&e->scratch, p->drops_objects ? STR("null") : STR("{}"));
        return true;
    }
    for (uint32_t i = 0; i < members.count; i++)
        if (!write_member(p, &e->program->members.items[members.first + i], row) || e->scratch.failed)
            return false;
    if (!p->drops_objects) {
        e->scratch.data[start] = '{';
        buffer_append_char(&e->scratch, '}');
    }
    return true;
}

static bool write_value(const struct projector *p, const struct program_member *member, struct cell *cell);

static bool write_list(const struct projector *p, const struct program_member *member, struct cell_list *list)
{
    struct buffer *out = &p->e->scratch;
    buffer_append_char(out, '[');
    for (uint32_t i = 0; i < list->count; i++) {
        if (i > 0)
            buffer_append_char(out, ',');
        if (!write_value(p, member, &list->items[i]))
            return false;
    }
    buffer_append_char(out, ']');
    return execution_spend(p->e, list->count);
}

static bool write_value(const struct projector *p, const struct program_member *member, struct cell *cell)
{
    struct cell value = *cell_value(cell);
    switch (cell_state(value)) {
    case CELL_ABSENT:
        return false;
    case CELL_NULL:
        return write_null(p, value, true);
    case CELL_SPAN:
    case CELL_INTEGER_ID:
    case CELL_HIDDEN:
        append(&p->e->scratch, cell_span(value));
        return execution_spend(p->e, cell_span(value).len);
    case CELL_LIST:
        return write_list(p, member, cell_list(value));
    case CELL_ROW:
        if (member->kind == MEMBER_OBJECT) {
            const struct program_projection *projection =
                &p->e->program->projections.items[member->projection];
            if (cell_row(value, projection->table))
                return write_row(p, projection, cell_address(value));
        }
        break;
    case CELL_TYPE:
    case CELL_HIDDEN_TYPE:
    case CELL_INTERFACE_OBJECT:
    case CELL_INVALID:
    case CELL_FAILED:
    case CELL_ORIGIN:
    case CELL_NOTED:
        break;
    }
    return fail_by(p, value);
}

static void write_typename(struct execution *e, const struct program_member *member, struct row *row)
{
    struct cell self = *cell_value(&row->self);
    buffer_append_char(&e->scratch, '"');
    append(&e->scratch, program_str(e->program, cell_is_type(self) ? cell_name(self)->text : member->text));
    buffer_append_char(&e->scratch, '"');
}

static bool write_member(const struct projector *p, const struct program_member *member, struct row *row)
{
    struct execution *e = p->e;
    if (!p->drops_objects)
        append(&e->scratch, program_str(e->program, member->key));
    if (member->kind == MEMBER_TYPENAME) {
        write_typename(e, member, row);
        return true;
    }
    struct cell *value = cell_value(&row->cells[member->cell]);
    if (value->bits == CELL_NOT_FOUND.bits && member->is_key) {
        e->lacks_entity = true;
        return false;
    }
    if (value->bits == CELL_NOT_FOUND.bits || cell_is(*value, CELL_NULL))
        return write_null(p, *value, !member->non_null);
    return write_value(p, member, value);
}

NEVER_INLINE static bool write_any_representation(struct execution *e, const struct program_target *target,
                                                  struct row *row, struct field_error **cause)
{
    append(&e->scratch, program_str(e->program, target->opening));
    PROGRAM_EACH (member, e->program, members, target->members)
        if (!write_member(&(struct projector){ e, cause, false }, member, row))
            return false;
    buffer_append_char(&e->scratch, '}');
    return true;
}

/* Nearly always the members are plain leaves, and the room is there. */
bool representation_write(struct execution *e, const struct program_target *target, struct row *row,
                          struct field_error **cause)
{
    *cause = NULL;
    struct buffer *out = &e->scratch;
    size_t room = out->capacity - out->len;
    size_t size = target->opening.len + 1;
    if (UNLIKELY(size > room))
        return write_any_representation(e, target, row, cause);
    const char *text = e->program->text.ptr;
    char *at = simd_copy(out->data + out->len, text + target->opening.offset, target->opening.len);
    const struct program_member *member = e->program->members.items + target->members.first;
    for (const struct program_member *end = member + target->members.count; member < end; member++) {
        struct cell cell = member->kind == MEMBER_LEAF ? row->cells[member->cell] : (struct cell){ 0 };
        if (UNLIKELY(!cell_is_plain(cell) && !cell_is_short_id(cell)))
            return write_any_representation(e, target, row, cause);
        struct str value = cell_span(cell);
        size += (size_t)member->key.len + value.len;
        if (UNLIKELY(size > room))
            return write_any_representation(e, target, row, cause);
        at = simd_copy(simd_copy(at, text + member->key.offset, member->key.len), value.ptr, value.len);
        execution_spend(e, value.len);
    }
    *at = '}';
    out->len += size;
    return true;
}

bool representation_write_contexts(struct execution *e, const struct program_fetch *fetch, struct row *row,
                                   struct field_error **cause)
{
    struct projector p = { e, cause, true };
    *cause = NULL;
    PROGRAM_EACH (context, e->program, contexts, fetch->contexts) {
        const struct program_projection *projection = &e->program->projections.items[context->projection];
        struct row *ancestor = row;
        for (uint32_t level = 0; level < context->levels_up && ancestor; level++)
            ancestor = ancestor->parent;
        if (!ancestor || ancestor->table != projection->table)
            buffer_append(&e->scratch, STR("null"));
        else if (!write_row(&p, projection, ancestor))
            return false;
        buffer_append_char(&e->scratch, '\0');
    }
    return true;
}
