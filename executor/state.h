/* The state of an execution, which the executor's parts share.
 *
 * While fetches run, a cell that did not arrive just stays absent, since another fetch may yet fill it or
 * make rows below it. Why it is absent is worked out once, before writing (response.c).
 *
 * Once memory or the work budget has run out, the execution is *spent*: nothing more is sent or written. */
#ifndef EXECUTOR_STATE_H
#define EXECUTOR_STATE_H

#include "base/blob.h"
#include "executor/execution.h"
#include "executor/scanner.h"
#include "schema/coercion.h"

#define CODE_HTTP_ERROR "SUBREQUEST_HTTP_ERROR"
#define CODE_MALFORMED_RESPONSE "SUBREQUEST_MALFORMED_RESPONSE"
#define CODE_VALIDATION_FAILED "RESPONSE_VALIDATION_FAILED"

/* An error as the client may see it, but for its path: one error can be reported at many. */
struct field_error {
    struct str message;       /* a JSON string */
    struct str extensions;    /* a JSON object, or empty */
    struct str position;      /* for one that names no place: its fetch's path, each segment after a comma */
    bool is_blamed;           /* it is reported at fields that were not fetched because of it */
    uint32_t fetch;           /* that it comes from */
    uint32_t round;           /* the reporter's when it was first reported; 0 until then */
    struct field_error *next; /* among those that name no place */
};

/* A row that a target took. */
struct occurrence {
    struct row *row;
    const struct program_target *target;
    struct occurrence *next;
};

/* A value that only another fetch needs, and without which an entity is asked for again. */
struct failed_input {
    const char *path; /* from the entity, in the earlier answer */
    struct field_error *error;
};

/* A distinct representation, with the rows that have it. A root fetch has one entity: its `data`. */
struct entity {
    struct occurrence *first, *last;
    struct field_error *cause; /* the first error that points into it */
    const char *answer;        /* its object in one, once it has arrived */
    uint32_t offset, len;      /* of its representation */
    uint32_t row_count;
    bool is_answered;   /* only in a list with `owners` */
    bool is_taken_over; /* by another request, an answer of its own, or an equal entity */
    struct failed_input *failed_input;
};

/* One `_entities` field of a request. It is never empty. */
struct entity_list {
    struct entity *entities;
    uint32_t count;
    uint32_t index;         /* among the fetch's */
    struct str contexts;    /* if the fetch has any: their values, each ended by a NUL */
    struct entity **owners; /* by position in an answer that was matched by key; each may be NULL */
    uint32_t owner_count;
    struct field_error *cause; /* why it did not arrive */
    bool arrived;
    bool has_gaps; /* its representations do not lie side by side, with commas between */
};

/* Something that only the router wanted, and that a request goes without. */
struct omission {
    uint32_t list;
    const struct program_target *target;
    const struct program_scan *scan; /* NULL for the fields of the key */
    struct str default_name;         /* in place of the others: an input field whose default was filled in */
    const struct omission *next;
};

/* Fields that all entities of one type in one list have from earlier answers. */
struct reused_fields {
    uint32_t list;
    const struct program_target *target;
    uint64_t fields;
    const struct reused_fields *next;
};

/* An answer that cells point into. */
struct held_answer {
    struct blob *blob;
    struct held_answer *next;
};

struct fetch_state {
    uint32_t ended_prerequisites;
    uint32_t open_requests;
    struct subgraph_request *first_request, *last_request;
    struct subgraph_request *later_parts; /* below a mutation: the entities that wait for their turn */
    const struct reused_fields *reused;
    uint32_t first_fallback, next_fallback; /* a chain of its fallbacks; 0 ends it */
    bool has_started, has_ended;
    bool is_settled; /* with @defer: an increment that waits for it has been written */
};

struct increment_state {
    struct deferred_object
        *deferred;          /* in response order; NULL until the increment around it is written, and after */
    uint32_t fetches_ended; /* this many first ones are known to have */
    bool is_announced;
};

struct target_state {
    struct occurrence *left_out; /* rows whose inputs were not there */
    uint32_t rows_seen;          /* how many the table had when the fetch started */
};

struct execution {
    struct arena *arena;
    const struct program *program;
    const struct execution_options *options;
    struct variable_values values;
    struct scanner scanner;
    struct row *root;
    struct row_layout **layouts; /* the writer's, by branch; made on demand */
    struct buffer scratch;
    struct buffer hash_slots;

    struct fetch_state *fetches;
    struct target_state *targets;
    uint32_t *ready; /* a queue of fetches */
    uint32_t ready_first, ready_end;
    struct subgraph_request *unsent, *last_unsent; /* a queue */
    struct held_answer *answers;
    uint32_t outstanding;
    const char *abandon_code;
    struct str abandon_reason;

    bool may_be_running;    /* a request got no answer, and may yet have effects */
    uint32_t sound_outputs; /* of the root: this many first ones are known not to make `data` null */
    uint32_t root_outputs;  /* of the root: no more than this many were run */

    /* Repeated entities multiply work that no answer's size bounds. It is counted in bytes handled. */
    int64_t work_left;
    size_t answer_bytes;
    size_t reread_bytes;   /* of those, in search of entities to reuse */
    uint32_t reused_count; /* entities */
    bool has_losses;       /* some row may lack cells */
    bool counts_rows;      /* so no two objects share one */

    size_t bytes_left; /* of the response, over all of its parts */
    uint32_t errors_left;
    bool has_reported;
    uint64_t write_epoch;    /* rises with whatever may report an error, or take back what was written */
    size_t extensions_start; /* in what was last written */

    struct increment_state *increments;
    uint32_t increments_written, increments_owed;
    struct sent_null *sent_nulls; /* the newest first */
    bool announces_increments;
    uint32_t announced_count;

    uint32_t kept_errors, notes;
    bool dropped_errors, has_said_dropped;
    struct field_error *first_pathless, *last_pathless;
    struct field_error *dropped_error; /* stands for all that were not kept */
    struct field_error *invalid_input;
    struct subgraph_request *first_with_pathless;
    bool lacks_entity; /* the last representation failed since a subgraph did not find the row */
};

static inline bool execution_is_spent(const struct execution *e)
{
    return e->arena->failed || e->work_left < 0;
}

static inline bool execution_spend(struct execution *e, size_t work)
{
    e->work_left -= (int64_t)work;
    return e->work_left >= 0;
}

static inline uint32_t execution_max_errors(const struct execution *e)
{
    return e->options->max_errors ? e->options->max_errors : UINT32_MAX;
}

static inline const struct program_fetch *fetch_of(const struct execution *e,
                                                   const struct subgraph_request *request)
{
    return &e->program->fetches.items[request->fetch];
}

/* Any field below a mutation field may have some. */
static inline bool request_has_effects(const struct execution *e, const struct subgraph_request *request)
{
    return fetch_of(e, request)->operation == OPERATION_MUTATION && !request->changes.is_probe;
}

/* Padded, but not terminated. */
static inline struct str representation_of(const struct subgraph_request *request,
                                           const struct entity *entity)
{
    return (struct str){ request->representations + entity->offset, entity->len };
}

static inline const struct program_shape *entity_shape(const struct execution *e, const struct entity *entity)
{
    return &e->program->shapes.items[entity->first->target->shape];
}

static inline struct str entity_type(const struct execution *e, const struct entity *entity)
{
    return program_str(e->program, entity->first->target->type_name);
}

/* Runs work that needs a guard, within what is left of the execution's budget. False if it is now spent. */
static inline bool execution_run_guarded(struct execution *e, void (*work)(void *context), void *context)
{
    enum { WORK_PER_STEP = 8 };
    enum guard_result result =
        execution_is_spent(e) ? GUARD_STOPPED : guard_run(e->work_left / WORK_PER_STEP, work, context);
    e->arena->failed |= result == GUARD_OUT_OF_MEMORY;
    e->work_left = result == GUARD_DONE ? e->work_left : -1;
    return !execution_is_spent(e);
}

static inline struct target_state *target_state(const struct execution *e,
                                                const struct program_target *target)
{
    return &e->targets[target - e->program->targets.items];
}

static inline bool target_takes(const struct program *program, const struct program_target *target,
                                struct row *row)
{
    struct cell self = *cell_value(&row->self);
    if (cell_is_type(self))
        return program_has_branch(program, target->branches, cell_name(self)->branch);
    if (cell_is(self, CELL_INTERFACE_OBJECT))
        return target->takes_untyped && str_equal(program_str(program, cell_name(self)->text),
                                                  program_str(program, target->type_name));
    return cell_state(self) != CELL_INVALID && (target->takes_untyped || target->branches.count == 0);
}

#endif
