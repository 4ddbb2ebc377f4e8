#include "executor/entities.h"

#include "executor/sorter.h"
#include "executor/subgraph_request.h"

enum { FEW_ROWS = 4 }; /* are sooner looked through for each type than sorted */

/* The text of each key lies in an answer, and is read next. */
static void take_list(struct execution *e, const struct program_target *target, struct row_list list,
                      bool takes_all, struct entity *taken)
{
    struct occurrence *first = arena_alloc(e->arena, list.count * sizeof *first);
    struct occurrence *next = first;
    uint32_t key = is_cached(e, target) ? key_cell(e->program, target) : PROGRAM_NONE;
    for (uint32_t i = 0; first && i < list.count; i++) {
        if (!takes_all && i + 4 * ROWS_AHEAD < list.count)
            simd_prefetch_line(&list.rows[i + 4 * ROWS_AHEAD]->self);
        struct row *row = list.rows[i];
        if (!takes_all && !(cell_is(row->self, CELL_TYPE) && target->branches.count == 0) &&
            !target_takes(e->program, target, row))
            continue;
        prefetch_key_text(row, key);
        *next = (struct occurrence){ row, target, next + 1 };
        next++;
    }
    if (next != first)
        add_occurrences(taken, first, next - 1, (uint32_t)(next - first));
}

/* Rows are left out by pushing them, so turning the chain round restores their order. */
static struct occurrence *reverse(struct occurrence *chain)
{
    struct occurrence *reversed = NULL;
    while (chain) {
        struct occurrence *next = chain->next;
        chain->next = reversed;
        reversed = chain;
        chain = next;
    }
    return reversed;
}

static void take_rows(struct execution *e, const struct program_target *target, struct entity *taken)
{
    struct row_store *store = &e->scanner.store;
    const struct row_table *table = &store->tables[target->table];
    target_state(e, target)->rows_seen = table->count;
    if (target->fallback_for == PROGRAM_NONE) {
        bool is_one_branch = target->branches.count == 1 && !target->takes_untyped && table->count > FEW_ROWS;
        take_list(e, target,
                  is_one_branch ? rows_of_branch(store, target->table,
                                                 e->program->indexes.items[target->branches.first])
                                : (struct row_list){ table->rows, table->count },
                  is_one_branch, taken);
        return;
    }
    struct occurrence *in_order = reverse(e->targets[target->fallback_for].left_out);
    for (const struct occurrence *left_out = in_order; left_out; left_out = left_out->next) {
        rows_set_absent(e->program, &e->program->shapes.items[target->shape], left_out->row,
                        (struct cell){ 0 });
        take_list(e, target, (struct row_list){ &left_out->row, 1 }, false, taken);
    }
    reverse(in_order);
}

static struct entity take_group(struct execution *e, const struct program_group *group)
{
    struct entity taken = { 0 };
    for (uint32_t i = 0; i < group->targets.count; i++)
        take_rows(e, &e->program->targets.items[group->targets.first + i], &taken);
    return taken;
}

/* Leaves what `scratch` holds where it is for good, and goes on behind it. */
static const char *keep_scratch(struct execution *e)
{
    struct buffer *scratch = &e->scratch;
    if (scratch->len == 0)
        return "";
    const char *kept = scratch->data;
    scratch->data += scratch->len;
    scratch->capacity -= scratch->len;
    scratch->len = 0;
    return kept;
}

static void close_list(struct subgraph_request *request, const struct sorter *sorter, struct entity_list list)
{
    list.entities = sorter->entities + request->entity_count;
    list.count = sorter->count - request->entity_count;
    if (list.count > 0)
        request->lists[request->list_count++] = list;
    request->entity_count = request->entities_left = sorter->count;
}

static void gather_root(struct execution *e, const struct program_fetch *fetch,
                        struct subgraph_request *request)
{
    struct entity *data = arena_alloc(e->arena, sizeof *data + sizeof(struct entity_list));
    if (!data)
        return;
    *data = (struct entity){ 0 };
    take_rows(e, &e->program->targets.items[fetch->root_target], data);
    request->lists = (struct entity_list *)(void *)(data + 1);
    *request->lists = (struct entity_list){ .entities = data, .count = 1 };
    request->list_count = data->row_count > 0;
}

static struct sorter start_sorter(struct execution *e, const struct program_fetch *fetch, size_t row_count)
{
    return (struct sorter){ .e = e,
                            .max_count = (uint32_t)row_count,
                            .keeps_repeats = fetch->operation == OPERATION_MUTATION,
                            .entities = arena_alloc(e->arena, row_count * sizeof(struct entity)) };
}

static void gather_instances(struct execution *e, const struct program_fetch *fetch,
                             struct subgraph_request *request)
{
    const struct program_list *list = &e->program->lists.items[fetch->lists.first];
    struct entity taken = take_group(e, &e->program->groups.items[list->groups.first]);
    struct sorter instances = start_sorter(e, fetch, taken.row_count);
    struct sorter sorter = start_sorter(e, fetch, taken.row_count);
    request->lists = arena_alloc(e->arena, taken.row_count * sizeof(struct entity_list));
    if (execution_is_spent(e))
        return;
    sorter_add_instances(&instances, &taken, fetch);
    const char *contexts = keep_scratch(e);
    for (const struct entity *each = instances.entities; each < instances.entities + instances.count;
         each++) {
        sorter_add_group(&sorter, each);
        close_list(request, &sorter,
                   (struct entity_list){ .contexts = { contexts + each->offset, each->len } });
    }
    request->row_count = sorter.row_count;
}

static void gather_lists(struct execution *e, const struct program_fetch *fetch,
                         struct subgraph_request *request)
{
    const struct program_list *lists = e->program->lists.items + fetch->lists.first;
    size_t group_count = 0;
    for (uint32_t i = 0; i < fetch->lists.count; i++)
        group_count += lists[i].groups.count;
    struct entity *taken = arena_alloc(e->arena, group_count * sizeof *taken);
    request->lists = arena_alloc(e->arena, fetch->lists.count * sizeof(struct entity_list));
    if (!taken || !request->lists)
        return;

    size_t row_count = 0;
    struct entity *group = taken;
    for (uint32_t i = 0; i < fetch->lists.count; i++) {
        for (uint32_t j = 0; j < lists[i].groups.count; j++, group++) {
            *group = take_group(e, &e->program->groups.items[lists[i].groups.first + j]);
            row_count += group->row_count;
        }
    }
    struct sorter sorter = start_sorter(e, fetch, row_count);
    group = taken;
    for (uint32_t i = 0; i < fetch->lists.count && sorter.entities; i++) {
        for (uint32_t j = 0; j < lists[i].groups.count; j++)
            sorter_add_group(&sorter, group++);
        close_list(request, &sorter, (struct entity_list){ .index = i });
    }
    request->row_count = sorter.row_count;
}

struct subgraph_request *entities_gather(struct execution *e, uint32_t index)
{
    const struct program_fetch *fetch = &e->program->fetches.items[index];
    struct subgraph_request *request = subgraph_request_new(e, index);
    if (!request)
        return NULL;
    e->scratch.len = 0;
    e->lacks_entity = false;
    if (fetch->root_target != PROGRAM_NONE)
        gather_root(e, fetch, request);
    else if (fetch->contexts.count > 0)
        gather_instances(e, fetch, request);
    else
        gather_lists(e, fetch, request);
    request->representations = keep_scratch(e);
    return request->list_count == 0 || execution_is_spent(e) ? NULL : request;
}
