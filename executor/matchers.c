#include "executor/matchers.h"

static unsigned kind_of(const struct program *program, const struct program_scan *scan)
{
    if (scan->list_depth > 1 || !scan_has_cell(scan))
        return scan->kind == SCAN_KEY ? STEP_KEY : STEP_OTHER;
    if (scan->list_depth == 0)
        return scan->kind;
    if (scan->kind != SCAN_OBJECT)
        return STEP_LEAVES;
    return program->shapes.items[scan->shape].origin_cell == PROGRAM_NONE ? STEP_ROWS : STEP_OTHER;
}

struct matcher *matcher_make(const struct row_store *store, uint32_t index)
{
    const struct program *program = store->program;
    const struct program_shape *shape = &program->shapes.items[index];
    /* Only the first scan of one with cases is ever used. */
    struct program_range scans = { shape->scans.first, shape->cases.count > 0 ? 1 : shape->scans.count };
    struct matcher *matcher =
        arena_alloc(store->arena, sizeof *matcher + ((size_t)scans.count + 1) * sizeof(struct step));
    if (!matcher)
        return NULL;
    matcher->row = rows_pattern(store, shape);
    matcher->shape = shape;
    matcher->has_cases = shape->cases.count > 0;
    matcher->has_guesses = false;
    matcher->tries = shape->shares_rows ? FIRST_TRIES : 0;
    matcher->last.row = NULL;
    struct step *step = matcher->steps;
    PROGRAM_EACH (scan, program, scans, scans) {
        bool is_long = scan->key.len > SIMD_WIDTH;
        uint8_t kind = (uint8_t)kind_of(program, scan);
        bool is_string = (kind <= SCAN_ID || kind == SCAN_CUSTOM) && scan->key.len < SIMD_WIDTH;
        *step = (struct step){
            .places = simd_places(is_long ? SIMD_WIDTH : scan->key.len),
            .string_places = is_string ? simd_places(scan->key.len + 1) : SIMD_NEVER,
            .kind = is_long ? STEP_LONG_KEY : kind,
            .value_kind = kind,
            .lead_len = scan->key.len,
            .offset = offsetof(struct row, cells) + scan->cell * sizeof(struct cell),
            .scan = scan,
        };
        memcpy(step->lead, program->text.ptr + scan->key.offset, SIMD_WIDTH);
        if (is_string)
            step->lead[scan->key.len] = '"';
        step++;
    }
    *step = (struct step){
        .lead = "}", .places = simd_places(1), .string_places = SIMD_NEVER, .kind = STEP_END, .lead_len = 1
    };
    return matcher;
}

void matcher_make_guesses(struct matcher *matcher)
{
    memset(matcher->guesses, 0, sizeof matcher->guesses);
    for (size_t i = 0; i <= UINT8_MAX && matcher->steps[i].kind != STEP_END; i++)
        matcher->guesses[matcher_guess_place(matcher->steps[i].lead + 2)] = (uint8_t)i;
    matcher->has_guesses = true;
}
