/* Joins a program's pieces with a request's values: into a body, or the identity of a field. */
#include "executor/subgraph_request.h"

/* A body is gone through twice: to measure it, with `out` NULL, and to write it. */
struct body_writer {
    const struct execution *e;
    const struct subgraph_request *request;
    char *out;
    size_t len;
};

static inline void put(struct body_writer *w, struct str text)
{
    if (w->out && text.len > 0)
        memcpy(w->out + w->len, text.ptr, text.len);
    w->len += text.len;
}

/* `rest` follows a mark. */
static struct str default_name(struct str rest)
{
    str_cut(&rest, '"');
    return str_cut(&rest, '"');
}

struct str next_filled_default(struct str *rest)
{
    str_cut(rest, COERCION_DEFAULT_MARK);
    return default_name(*rest);
}

/* How long the member is that `rest` starts with, if the request goes without it; else 0. */
static size_t omitted_length(const struct subgraph_request *request, struct str rest)
{
    const struct omission *each = request->changes.omissions;
    struct str name = each ? default_name(rest) : STR("");
    while (each && (name.len == 0 || !str_equal(each->default_name, name)))
        each = each->next;
    bool is_in_string = false;
    for (size_t i = 0, depth = 0; each && i < rest.len; i++) {
        char c = rest.ptr[i];
        is_in_string ^= c == '"';
        i += c == '\\';
        if (is_in_string)
            continue;
        if (depth == 0 && (c == '}' || c == COERCION_DEFAULT_MARK))
            return i;
        depth += (size_t)(c == '{' || c == '[') - (size_t)(c == '}' || c == ']');
    }
    return 0;
}

static void put_coerced(struct body_writer *w, struct str rest)
{
    for (bool lacks_first = false; rest.len > 0;) {
        struct str run = str_cut(&rest, COERCION_DEFAULT_MARK);
        size_t skipped = lacks_first && str_starts_with(run, STR(","));
        put(w, (struct str){ run.ptr + skipped, run.len - skipped });
        lacks_first &= run.len == 0;
        size_t omitted = omitted_length(w->request, rest);
        lacks_first |= omitted > 0 && rest.ptr[0] != ',';
        rest = (struct str){ rest.ptr + omitted, rest.len - omitted };
    }
}

static void put_list(struct body_writer *w, const struct entity_list *list)
{
    const struct entity *first = list->entities;
    const struct entity *last = first + list->count - 1;
    for (; list->has_gaps && first < last; first++) {
        put(w, representation_of(w->request, first));
        put(w, STR(","));
    }
    put(w, (struct str){ w->request->representations + first->offset,
                         last->offset + last->len - first->offset });
}

static void put_context(struct body_writer *w, const struct entity_list *list, uint32_t index)
{
    struct str rest = list->contexts;
    for (; index > 0 && rest.len > 0; index--)
        str_cut(&rest, '\0');
    put(w, str_cut(&rest, '\0'));
}

static void put_pieces(struct body_writer *w, const struct program_piece *piece, uint32_t count,
                       uint32_t instance)
{
    const struct subgraph_request *request = w->request;
    const struct entity_list *list = &request->lists[instance];
    for (const struct program_piece *end = piece + count; piece < end; piece++) {
        switch (piece->kind) {
        case PIECE_TEXT:
            put(w, program_str(w->e->program, piece->text));
            break;
        case PIECE_DEFAULTS:
            put_coerced(w, program_str(w->e->program, piece->text));
            break;
        case PIECE_VARIABLE: {
            struct str json = w->e->values.json[piece->index];
            (json.len > 0 && (json.ptr[0] == '{' || json.ptr[0] == '[') ? put_coerced : put)(w, json);
            break;
        }
        case PIECE_REPRESENTATIONS: {
            const struct entity_list *listed =
                list->contexts.ptr ? list : subgraph_request_list_at(request, piece->index);
            if (listed)
                put_list(w, listed);
            break;
        }
        case PIECE_EACH_INSTANCE:
            for (uint32_t i = 0; i < request->list_count; i++) {
                if (i > 0)
                    put(w, program_str(w->e->program, piece->text));
                put_pieces(w, piece + 1, piece->index, i);
            }
            piece += piece->index;
            break;
        case PIECE_INSTANCE:
            put(w, buffer_decimal((char[BUFFER_DECIMAL_BYTES]){ 0 }, instance));
            break;
        case PIECE_CONTEXT:
            put_context(w, list, piece->index);
            break;
        }
    }
}

static struct str write_body(struct execution *e, const struct subgraph_request *request)
{
    struct program_range body = fetch_of(e, request)->body;
    const struct program_piece *pieces = e->program->pieces.items + body.first;
    if (body.count == 1 && pieces->kind == PIECE_TEXT)
        return program_str(e->program, pieces->text);
    struct body_writer w = { .e = e, .request = request };
    put_pieces(&w, pieces, body.count, 0);
    w.out = execution_spend(e, w.len) ? arena_alloc(e->arena, w.len) : NULL;
    w.len = 0;
    if (w.out)
        put_pieces(&w, pieces, body.count, 0);
    return (struct str){ w.out, w.len };
}

struct str execution_body(struct execution *e, struct subgraph_request *request)
{
    if (request->body.len > 0 || execution_is_spent(e))
        return request->body;
    subgraph_request_close_gaps(request);
    request->body = write_body(e, request);
    const struct request_changes *changes = &request->changes;
    if (!changes->omissions && !(changes->is_part | changes->is_probe | changes->is_narrowed))
        return request->body;
    if (!subgraph_request_rewrite(e, request))
        request->body = STR("");
    return request->body;
}

struct identity_writer {
    struct body_writer text;
    uint32_t instance;
    size_t max_bytes;
};

static void put_selection(struct identity_writer *w, const struct program_shape *shape);

static void put_field(struct identity_writer *w, const struct program_scan *scan)
{
    const struct program *program = w->text.e->program;
    if (scan->call.count > 0)
        put_pieces(&w->text, program->pieces.items + scan->call.first, scan->call.count, w->instance);
    else if (scan->kind == SCAN_KEY)
        put(&w->text, program_str(program, scan->client_key));
    else
        put(&w->text, program_bare_key(program, scan->key));
    if (scan->shape != PROGRAM_NONE)
        put_selection(w, &program->shapes.items[scan->shape]);
}

/* The router's own aliases count, since they are in the answer's bytes. */
static void put_selection(struct identity_writer *w, const struct program_shape *shape)
{
    const struct program *program = w->text.e->program;
    put(&w->text, STR("{"));
    if (shape->cases.count > 0) {
        PROGRAM_EACH (type, program, names, program->tables.items[shape->table].types) {
            put(&w->text, program_str(program, type->text));
            put(&w->text, STR("="));
            put(&w->text, buffer_decimal((char[BUFFER_DECIMAL_BYTES]){ 0 }, type->branch));
            put(&w->text, STR(" "));
        }
    }
    for (uint32_t i = 0; i < shape->cases.count && w->text.len <= w->max_bytes; i++)
        put_selection(w, program_shape_for(program, shape, i));
    for (uint32_t i = 0; shape->cases.count == 0 && i < shape->scans.count && w->text.len <= w->max_bytes;
         i++) {
        const struct program_scan *scan = &program->scans.items[shape->scans.first + i];
        put(&w->text, i > 0 ? STR(" ") : STR(""));
        if (scan->call.count > 0 || scan->kind == SCAN_KEY) {
            put(&w->text, program_bare_key(program, scan->key));
            put(&w->text, STR(":"));
        }
        put_field(w, scan);
    }
    put(&w->text, STR("}"));
}

static void put_identity(struct identity_writer *w, const struct entity *entity,
                         const struct program_scan *field)
{
    put(&w->text, entity_type(w->text.e, entity));
    if (!field) {
        put_selection(w, entity_shape(w->text.e, entity));
        return;
    }
    put(&w->text, STR("."));
    put_field(w, field);
}

bool execution_write_identity(const struct execution *e, const struct subgraph_request *request,
                              uint32_t index, const struct program_scan *field, size_t max_bytes,
                              struct buffer *out)
{
    const struct entity *entity = &request->lists->entities[index];
    struct identity_writer w = { { .e = e, .request = request },
                                 (uint32_t)(subgraph_request_list_of(request, entity) - request->lists),
                                 max_bytes };
    put_identity(&w, entity, field);
    if (w.text.len > max_bytes || !buffer_reserve(out, w.text.len))
        return false;
    w.text = (struct body_writer){ .e = e, .request = request, .out = out->data + out->len };
    put_identity(&w, entity, field);
    out->len += w.text.len;
    return true;
}
