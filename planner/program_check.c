#include "planner/program_check.h"

#include "base/json_scan.h"
#include "planner/program_layout.h"
#include "schema/operation.h"

/* Ranges may overlap, so the work is not bounded by the program's size unless it is counted. */
enum { BASE_STEPS = 100 * 1000, STEPS_PER_BYTE = 64, MAX_CELLS = 1 << 20, MAX_LIST_DEPTH = 31 };

/* Whose rows a branch writes. */
struct branch_use {
    bool is_used;
    uint32_t table;
    uint32_t own_branch; /* among the table's */
    uint32_t increment;  /* the latest that writes it */
};

struct check {
    const struct program *program;
    struct diag *diag;
    struct arena arena;
    const char *array; /* the item under examination, for the message */
    uint32_t index;
    struct branch_use *branch_uses;
    VEC(uint32_t) unchecked_branches;
    uint32_t *prerequisite_counts; /* by fetch */
};

static void need(struct check *c, bool holds, const char *what)
{
    guard_spend(1);
    if (holds)
        return;
    diag_fail(c->diag, DIAG_NO_OFFSET, "%s[%u] has a bad %s.", c->array, c->index, what);
    guard_stop(GUARD_STOPPED);
}

static void examine(struct check *c, const char *array, uint32_t index)
{
    c->array = array;
    c->index = index;
}

/* The item at an index that is yet to be checked. */
#define ITEM(c, array, index, what)                                                                          \
    (need(c, (index) < (c)->program->array.count, what), &(c)->program->array.items[index])

#define CHECK_ALL(c, array, function)                                                                        \
    for (uint32_t i = 0; i < (c)->program->array.count; i++) {                                               \
        examine(c, #array, i);                                                                               \
        function(c, &(c)->program->array.items[i]);                                                          \
    }

static bool fits(uint32_t first, uint32_t count, size_t size)
{
    return (uint64_t)first + count <= size;
}

static bool is_none_or_below(uint32_t index, uint32_t count)
{
    return index == PROGRAM_NONE || index < count;
}

/* After this, every text and range can be read. */
static void check_bounds(struct check *c, enum program_array array)
{
    const struct program_layout *layout = &program_layouts[array];
    struct program_items items = program_items(c->program, array);
    for (uint32_t i = 0; i < items.count; i++) {
        examine(c, layout->name, i);
        for (const struct program_field *field = layout->fields; field < layout->fields + layout->field_count;
             field++) {
            if (field->kind != PROGRAM_FIELD_TEXT && field->kind != PROGRAM_FIELD_RANGE)
                continue;
            uint32_t pair[2];
            memcpy(pair, items.bytes + i * layout->item_size + field->offset, sizeof pair);
            size_t size = field->kind == PROGRAM_FIELD_TEXT ? c->program->text.len
                                                            : program_items(c->program, field->of).count;
            need(c, fits(pair[0], pair[1], size), field->name);
        }
    }
}

/* Whether the text is a GraphQL name between `before` and `after`. */
static bool is_name(const struct check *c, struct program_text text, struct str before, struct str after)
{
    struct str whole = program_str(c->program, text);
    guard_spend(text.len);
    if (whole.len <= before.len + after.len || !str_starts_with(whole, before) ||
        !str_ends_with(whole, after))
        return false;
    for (size_t i = before.len; i < whole.len - after.len; i++)
        if (!is_name_character(whole.ptr[i]))
            return false;
    return true;
}

static bool is_bare_name(const struct check *c, struct program_text text)
{
    return is_name(c, text, STR(""), STR(""));
}

static bool is_member_key(const struct check *c, struct program_text text)
{
    return is_name(c, text, STR(",\""), STR("\":"));
}

/* A line end would break the framing of streams. */
static bool is_json(struct check *c, struct program_text text)
{
    guard_spend(text.len);
    struct buffer copy = buffer_in(&c->arena);
    buffer_append(&copy, program_str(c->program, text));
    if (!buffer_terminate(&copy))
        guard_stop(GUARD_OUT_OF_MEMORY);
    return !strpbrk(copy.data, "\r\n") && json_scan_value(copy.data) == copy.data + copy.len;
}

static void check_name(struct check *c, const struct program_name *name)
{
    need(c, is_bare_name(c, name->text), "text");
}

static void check_denial(struct check *c, const struct program_text *path)
{
    need(c, is_json(c, *path), "path");
}

static void check_table(struct check *c, const struct program_table *table)
{
    need(c, table->cell_count <= MAX_CELLS, "cell_count");
    need(c, is_none_or_below(table->untyped_branch, table->branches.count), "untyped_branch");
    PROGRAM_EACH (type, c->program, names, table->types)
        need(c, type->branch < table->branches.count, "branch of a type");
    PROGRAM_EACH (branch, c->program, branches, table->branches)
        need(c, branch->cell_count <= table->cell_count, "cell_count of a branch");
}

static uint32_t cells_of(struct check *c, const struct program_table *table, uint32_t branch)
{
    need(c, branch < table->branches.count, "branch");
    return c->program->branches.items[table->branches.first + branch].cell_count;
}

/* How many cells every row in these branches has. */
static uint32_t least_cells(struct check *c, const struct program_table *table, struct program_range branches)
{
    uint32_t least = table->cell_count;
    for (uint32_t i = 0; i < (branches.count > 0 ? branches.count : table->branches.count); i++) {
        uint32_t count =
            cells_of(c, table, branches.count > 0 ? c->program->indexes.items[branches.first + i] : i);
        least = count < least ? count : least;
    }
    return least;
}

/* A search ends at an empty slot. */
static void check_lookup(struct check *c, struct program_range lookup, uint32_t count)
{
    bool has_gap = false;
    PROGRAM_EACH (slot, c->program, indexes, lookup) {
        need(c, is_none_or_below(*slot, count), "slot of a lookup");
        has_gap |= *slot == PROGRAM_NONE;
    }
    need(c, has_gap && (lookup.count & (lookup.count - 1)) == 0, "size of a lookup");
}

/* The scanner gives it rows with that many cells. One with cases does not scan. */
static void check_fit(struct check *c, const struct program_shape *shape, uint32_t cell_count)
{
    PROGRAM_EACH (scan, c->program, scans, shape->scans)
        need(c, shape->cases.count > 0 || is_none_or_below(scan->cell, cell_count), "cell");
}

static void check_call(struct check *c, struct program_range call)
{
    PROGRAM_EACH (piece, c->program, pieces, call)
        need(c,
             piece->kind == PIECE_TEXT || piece->kind == PIECE_DEFAULTS || piece->kind == PIECE_VARIABLE ||
                 piece->kind == PIECE_CONTEXT,
             "piece of a call");
}

static void check_scan(struct check *c, const struct program_scan *scan, const struct program_table *table)
{
    need(c, (uint32_t)scan->kind <= SCAN_KEY, "kind of scan");
    need(c, is_member_key(c, scan->key), "key");
    need(c, scan->client_key.len == 0 || is_bare_name(c, scan->client_key), "client_key");
    need(c, scan->list_depth <= MAX_LIST_DEPTH, "list_depth");
    need(c, !scan_has_cell(scan) || scan->cell < least_cells(c, table, scan->branches), "cell");
    check_call(c, scan->call);
    if (scan->kind == SCAN_ENUM || scan->kind == SCAN_TYPENAME)
        check_lookup(c, scan->values, c->program->names.count);
    for (uint32_t i = 0; scan->kind == SCAN_TYPENAME && i < scan->values.count; i++)
        if (c->program->indexes.items[scan->values.first + i] != PROGRAM_NONE)
            cells_of(c, table,
                     c->program->names.items[c->program->indexes.items[scan->values.first + i]].branch);
    if (scan->kind != SCAN_OBJECT && scan->shape == PROGRAM_NONE)
        return;
    const struct program_shape *inner = ITEM(c, shapes, scan->shape, "shape");
    need(c, inner < c->program->shapes.items + c->index, "shape");
    if (scan->kind == SCAN_OBJECT && inner->type == PROGRAM_NONE)
        check_fit(c, inner,
                  least_cells(c, ITEM(c, tables, inner->table, "table"), (struct program_range){ 0 }));
}

static void check_cases(struct check *c, const struct program_shape *shape, const struct program_table *table)
{
    need(c, shape->cases.count == table->branches.count && shape->type == PROGRAM_NONE, "number of cases");
    need(c, c->program->scans.items[shape->scans.first].kind == SCAN_TYPENAME, "first scan");
    for (uint32_t i = 0; i < shape->cases.count; i++) {
        const struct program_shape *own =
            ITEM(c, shapes, c->program->indexes.items[shape->cases.first + i], "case");
        need(c,
             own->table == shape->table && own->cases.count == 0 && own->row_cells >= cells_of(c, table, i),
             "case");
        check_fit(c, own, cells_of(c, table, i));
    }
}

static void check_shape(struct check *c, const struct program_shape *shape)
{
    const struct program_table *table = ITEM(c, tables, shape->table, "table");
    uint32_t cell_count = table->cell_count;
    if (shape->type != PROGRAM_NONE)
        cell_count = cells_of(c, table, ITEM(c, names, shape->type, "type")->branch);
    need(c, shape->row_cells == cell_count, "row_cells");
    need(c, shape->scans.count > 0, "number of scans");
    check_fit(c, shape, cell_count);
    if (shape->origin_cell != PROGRAM_NONE)
        need(c, shape->origin_cell < least_cells(c, table, (struct program_range){ 0 }), "origin_cell");
    if (shape->lookup.count > 0)
        check_lookup(c, shape->lookup, shape->scans.count);
    for (uint32_t i = shape->scans.first; i < shape->scans.first + shape->scans.count; i++) {
        need(c, scan_has_cell(&c->program->scans.items[i]) == (i - shape->fields.first < shape->fields.count),
             "fields");
        check_scan(c, &c->program->scans.items[i], table);
    }
    need(c,
         shape->fields.count == 0 ||
             (shape->fields.first >= shape->scans.first &&
              fits(shape->fields.first - shape->scans.first, shape->fields.count, shape->scans.count)),
         "fields");
    if (shape->cases.count > 0)
        check_cases(c, shape, table);
}

/* Returns whether the height grew. Done over and over, this settles unless there is a cycle. */
static bool raise_height(struct check *c, uint32_t *height, uint32_t least)
{
    need(c, least <= PROGRAM_CHECK_MAX_DEPTH, "depth");
    if (least <= *height)
        return false;
    *height = least;
    return true;
}

/* Rows lie below each other as their tables do, and whatever walks them recurses. */
static void check_table_depth(struct check *c)
{
    const struct program *program = c->program;
    uint32_t *heights = ARENA_ARRAY(&c->arena, uint32_t, program->tables.count);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        VEC_EACH (shape, program->shapes) {
            examine(c, "shapes", shape_index);
            guard_spend(1 + shape.scans.count);
            PROGRAM_EACH (scan, c->program, scans, shape.scans) {
                if (scan->kind != SCAN_OBJECT)
                    continue;
                uint32_t height = heights[program->shapes.items[scan->shape].table] + 1 + scan->list_depth;
                has_grown |= raise_height(c, &heights[shape.table], height);
            }
        }
    }
}

static void check_members(struct check *c, struct program_range members, uint32_t cell_count)
{
    PROGRAM_EACH (member, c->program, members, members) {
        need(c, (uint32_t)member->kind <= MEMBER_TYPENAME, "kind of member");
        need(c, is_member_key(c, member->key), "key of a member");
        need(c, !member->is_key || member_end - member == members.count || member[-1].is_key, "is_key");
        if (member->kind == MEMBER_TYPENAME)
            need(c, member->text.len == 0 || is_bare_name(c, member->text), "text of a member");
        else
            need(c, member->cell < cell_count, "cell of a member");
        need(c, member->kind != MEMBER_OBJECT || member->projection < c->program->projections.count,
             "projection");
    }
}

static void check_projection(struct check *c, const struct program_projection *projection)
{
    const struct program_table *table = ITEM(c, tables, projection->table, "table");
    need(c, projection->cases.count == table->branches.count, "number of cases");
    need(c, is_none_or_below(projection->untyped_branch, projection->cases.count), "untyped_branch");
    guard_spend(projection->cases.count);
    for (uint32_t i = 0; i < projection->cases.count; i++)
        check_members(c, c->program->cases.items[projection->cases.first + i], cells_of(c, table, i));
}

static void check_projection_depth(struct check *c)
{
    uint32_t *heights = ARENA_ARRAY(&c->arena, uint32_t, c->program->projections.count);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        VEC_EACH (projection, c->program->projections) {
            examine(c, "projections", projection_index);
            guard_spend(1 + (int64_t)projection.cases.count);
            PROGRAM_EACH (members, c->program, cases, projection.cases) {
                guard_spend(members->count);
                PROGRAM_EACH (member, c->program, members, *members) {
                    if (member->kind == MEMBER_OBJECT)
                        has_grown |=
                            raise_height(c, &heights[projection_index], heights[member->projection] + 1);
                }
            }
        }
    }
}

static void check_context(struct check *c, const struct program_context *context)
{
    need(c, context->projection < c->program->projections.count, "projection");
}

static void check_target(struct check *c, const struct program_target *target)
{
    const struct program_table *table = ITEM(c, tables, target->table, "table");
    need(c, ITEM(c, shapes, target->shape, "shape")->table == target->table, "shape");
    if (target->fallback_for != PROGRAM_NONE) {
        const struct program_target *primary = ITEM(c, targets, target->fallback_for, "fallback_for");
        need(c, primary->table == target->table && target->fallback_for < c->index, "fallback_for");
    }
    need(c, target->opening.len == 0 || is_name(c, target->opening, STR("{\"__typename\":\""), STR("\"")),
         "opening");
    uint32_t cell_count = least_cells(c, table, target->branches);
    need(c, table->branches.count > 0, "table");
    check_fit(c, &c->program->shapes.items[target->shape], cell_count);
    check_members(c, target->members, cell_count);
}

/* Representations are compared without the opening that they share. */
static void check_group(struct check *c, const struct program_group *group)
{
    PROGRAM_EACH (target, c->program, targets, group->targets) {
        struct program_text first = c->program->targets.items[group->targets.first].opening;
        need(c, first.len > 0, "opening");
        need(c, str_equal(program_str(c->program, target->opening), program_str(c->program, first)),
             "opening");
    }
}

static void check_list(struct check *c, const struct program_list *list)
{
    need(c, is_bare_name(c, list->key), "key");
}

/* The request has room to note each representation once. */
static void check_source(struct check *c, const struct program_source *source)
{
    const struct program *program = c->program;
    const struct program_group *group = ITEM(c, groups, source->group, "group");
    need(c, group->targets.count > 0 && source->fetch < program->fetches.count, "group or fetch");
    const struct program_target *target = &program->targets.items[group->targets.first];
    need(c, source->path.count <= PROGRAM_MAX_SOURCE_PATH, "path");
    PROGRAM_EACH (index, program, indexes, source->path)
        need(c, ITEM(c, scans, *index, "path")->kind == SCAN_OBJECT, "path");
    need(c, source->keys.count <= target->members.count, "number of keys");
    PROGRAM_EACH (index, program, indexes, source->keys)
        need(c, *index < program->scans.count, "key");
    need(c,
         source->fields.count > 0 &&
             source->fields.count == program->shapes.items[target->shape].fields.count,
         "number of fields");
    PROGRAM_EACH (index, program, indexes, source->fields)
        need(c, is_none_or_below(*index, program->scans.count), "field");
}

static void check_body(struct check *c, const struct program_fetch *fetch)
{
    bool *is_sent = ARENA_ARRAY(&c->arena, bool, fetch->lists.count);
    uint32_t sent_count = 0;
    uint32_t repeated = 0; /* this many pieces from here on are within PIECE_EACH_INSTANCE */
    guard_spend(fetch->lists.count);
    need(c, fetch->body.count > 0, "body");
    PROGRAM_EACH (piece, c->program, pieces, fetch->body) {
        bool is_repeated = repeated > 0;
        repeated -= is_repeated;
        bool is_sound = false;
        switch (piece->kind) {
        case PIECE_TEXT:
        case PIECE_DEFAULTS:
        case PIECE_VARIABLE:
            is_sound = true;
            break;
        case PIECE_REPRESENTATIONS:
            is_sound = piece->index < fetch->lists.count && !is_sent[piece->index] &&
                       is_repeated == (fetch->contexts.count > 0);
            if (is_sound)
                is_sent[piece->index] = true;
            sent_count++;
            break;
        case PIECE_EACH_INSTANCE:
            is_sound =
                fetch->contexts.count > 0 && !is_repeated && piece->index < (size_t)(piece_end - piece);
            repeated = piece->index;
            break;
        case PIECE_INSTANCE:
            is_sound = is_repeated;
            break;
        case PIECE_CONTEXT:
            is_sound = is_repeated && piece->index < fetch->contexts.count;
            break;
        }
        need(c, is_sound, "piece of its body");
    }
    need(c, sent_count == fetch->lists.count, "body");
}

static void check_fetch(struct check *c, const struct program_fetch *fetch)
{
    const struct program *program = c->program;
    uint32_t index = c->index;
    need(c, is_none_or_below(fetch->root_target, program->targets.count), "root_target");
    need(c, (fetch->root_target == PROGRAM_NONE) == (fetch->lists.count > 0), "number of lists");
    if (fetch->contexts.count > 0)
        need(c, fetch->lists.count == 1 && program->lists.items[fetch->lists.first].groups.count == 1,
             "list for contexts");
    check_body(c, fetch);

    need(c, fetch->prerequisite_count == c->prerequisite_counts[index], "prerequisite_count");
    PROGRAM_EACH (dependent, c->program, indexes, fetch->dependents) {
        need(c, *dependent > index && *dependent < program->fetches.count, "dependent");
        c->prerequisite_counts[*dependent]++;
    }
    need(c, !fetch->is_mutation || fetch->earlier_outputs <= program_root_outputs(program).count,
         "earlier_outputs");
    for (uint32_t at = index, depth = 0, primary;
         (primary = program->fetches.items[at].fallback_for) != PROGRAM_NONE; at = primary)
        need(c, primary < at && ++depth <= PROGRAM_CHECK_MAX_DEPTH, "fallback_for");
}

static void use_branches(struct check *c, uint32_t first, uint32_t table, uint32_t increment)
{
    uint32_t count = ITEM(c, tables, table, "table")->branches.count;
    need(c, fits(first, count, c->program->branches.count), "first_branch");
    for (uint32_t i = first; i < first + count; i++) {
        struct branch_use *use = &c->branch_uses[i];
        need(c, !use->is_used || (use->table == table && use->own_branch == i - first),
             "branch, which is another table's");
        if (!use->is_used || increment > use->increment) {
            *use = (struct branch_use){ true, table, i - first, increment };
            VEC_PUSH(&c->arena, c->unchecked_branches, i);
        }
    }
}

static void check_output(struct check *c, const struct program_output *output, struct branch_use use)
{
    const struct program *program = c->program;
    bool has_cell = output->cell < cells_of(c, &program->tables.items[use.table], use.own_branch);
    bool is_sound = false;
    switch (output->kind) {
    case OUTPUT_LEAF:
        is_sound = has_cell && output->table == PROGRAM_NONE;
        break;
    case OUTPUT_OBJECT:
        is_sound = has_cell;
        use_branches(c, output->first_branch, output->table, use.increment);
        break;
    case OUTPUT_CONSTANT:
        is_sound = is_json(c, output->text);
        break;
    case OUTPUT_DEFERRED:
        is_sound = output->increment > use.increment &&
                   ITEM(c, increments, output->increment, "increment")->table == use.table;
        break;
    case OUTPUT_TYPENAME:
    case OUTPUT_NULL:
    case OUTPUT_ERROR:
    case OUTPUT_DENIED:
        is_sound = true;
        break;
    }
    need(c, is_sound && (output->kind <= OUTPUT_OBJECT || output->cell == PROGRAM_NONE), "output");
    need(c, output->list_depth <= MAX_LIST_DEPTH, "list_depth");
    need(c, output->kind == OUTPUT_DEFERRED ? output->key.len == 0 : is_member_key(c, output->key), "key");
}

static void check_increment(struct check *c, const struct program_increment *increment)
{
    need(c, c->index > 0 || increment->table == PROGRAM_ROOT_TABLE, "table");
    need(c, ITEM(c, tables, increment->table, "table")->branches.count > 0, "table");
    need(c, increment->label.len == 0 || is_json(c, increment->label), "label");
    uint32_t least = 0;
    PROGRAM_EACH (fetch, c->program, indexes, increment->fetches) {
        need(c, *fetch >= least && *fetch < c->program->fetches.count, "fetch");
        least = *fetch + 1;
    }
    use_branches(c, increment->first_branch, increment->table, c->index);
}

static void use_table_branches(struct check *c, const struct program_table *table)
{
    use_branches(c, table->branches.first, c->index, 0);
}

static void check_outputs(struct check *c)
{
    c->branch_uses = ARENA_ARRAY(&c->arena, struct branch_use, c->program->branches.count);
    CHECK_ALL(c, increments, check_increment)
    CHECK_ALL(c, tables, use_table_branches)
    VEC_EACH (branch, c->unchecked_branches) {
        examine(c, "branches", branch);
        PROGRAM_EACH (output, c->program, outputs, c->program->branches.items[branch].outputs)
            check_output(c, output, c->branch_uses[branch]);
    }
}

/* Each step may rely on those before it. */
static void check_program(void *context)
{
    struct check *c = context;
    for (enum program_array array = 0; array < PROGRAM_ARRAY_COUNT; array++)
        check_bounds(c, array);
    examine(c, "tables", PROGRAM_ROOT_TABLE);
    need(c, ITEM(c, tables, PROGRAM_ROOT_TABLE, "place")->branches.count > 0, "number of branches");
    CHECK_ALL(c, names, check_name)
    CHECK_ALL(c, denials, check_denial)
    CHECK_ALL(c, tables, check_table)
    CHECK_ALL(c, shapes, check_shape)
    check_table_depth(c);
    check_outputs(c);
    CHECK_ALL(c, projections, check_projection)
    check_projection_depth(c);
    CHECK_ALL(c, contexts, check_context)
    CHECK_ALL(c, targets, check_target)
    CHECK_ALL(c, groups, check_group)
    CHECK_ALL(c, lists, check_list)
    CHECK_ALL(c, sources, check_source)
    c->prerequisite_counts = ARENA_ARRAY(&c->arena, uint32_t, c->program->fetches.count);
    CHECK_ALL(c, fetches, check_fetch)
}

bool program_check(const struct program *program, struct diag *diag)
{
    struct check check = { .program = program, .diag = diag };
    enum guard_result result =
        guard_run(BASE_STEPS + STEPS_PER_BYTE * (int64_t)program->size, check_program, &check);
    arena_free(&check.arena);
    if (result == GUARD_OUT_OF_MEMORY)
        return diag_out_of_memory(diag);
    if (result == GUARD_OUT_OF_STEPS)
        return diag_limit(diag, DIAG_NO_OFFSET, "Its parts refer to each other too often.");
    return result == GUARD_DONE;
}

static bool is_fetch_for(const struct program *program, const struct program_fetch *fetch,
                         const struct operation *operation)
{
    const struct schema *schema = operation->schema;
    enum operation_kind kind = operation->definition->kind;
    bool opens_stream = kind == OPERATION_SUBSCRIPTION && fetch == program->fetches.items;
    return fetch->subgraph < schema->subgraphs.count &&
           str_equal(program_str(program, fetch->subgraph_name),
                     schema->subgraphs.items[fetch->subgraph]->name) &&
           fetch->operation == kind && (!fetch->is_mutation || kind == OPERATION_MUTATION) &&
           (!opens_stream || fetch->root_target != PROGRAM_NONE);
}

bool program_check_against(const struct program *program, const struct operation *operation,
                           struct diag *diag)
{
    for (uint32_t i = 0; i < program->fetches.count; i++) {
        if (!is_fetch_for(program, &program->fetches.items[i], operation))
            return diag_fail(diag, DIAG_NO_OFFSET,
                             "fetches[%u] does not fit the operation or the supergraph.", i);
    }
    VEC_EACH (piece, program->pieces) {
        if (piece.kind == PIECE_VARIABLE && piece.index >= operation->variables.count)
            return diag_fail(diag, DIAG_NO_OFFSET, "pieces[%u] has a bad variable.", piece_index);
    }
    return program->increments.count == 0 || operation->may_defer ||
           diag_fail(diag, DIAG_NO_OFFSET, "It has increments, but the operation has no @defer.");
}
