#include "executor/increments.h"

#include "executor/losses.h"

static uint32_t fetch_of(const struct program *program, uint32_t increment, uint32_t nth)
{
    return program->indexes.items[program->increments.items[increment].fetches.first + nth];
}

static bool is_fetched(struct execution *e, uint32_t index)
{
    uint32_t count = e->program->increments.items[index].fetches.count;
    uint32_t *ended = &e->increments[index].fetches_ended;
    while (*ended < count && e->fetches[fetch_of(e->program, index, *ended)].has_ended)
        ++*ended;
    return *ended == count;
}

static bool is_ready(struct execution *e, uint32_t index)
{
    return e->increments[index].debts && is_fetched(e, index);
}

bool increments_are_ready(struct execution *e)
{
    if (e->increments_written == 0)
        return is_fetched(e, 0);
    execution_spend(e, e->program->increments.count);
    for (uint32_t i = 1; i < e->program->increments.count; i++)
        if (is_ready(e, i))
            return true;
    return false;
}

static void settle_fetches(struct execution *e, uint32_t index)
{
    for (uint32_t i = 0; i < e->program->increments.items[index].fetches.count; i++) {
        uint32_t fetch = fetch_of(e->program, index, i);
        if (e->has_losses && !e->fetches[fetch].is_settled)
            losses_explain_fetch(e, fetch);
        e->fetches[fetch].is_settled = true;
    }
}

/* What the client has as null stays null. Later fetches may still need it, so it is hidden only meanwhile. */
static void hide_wiped(struct execution *e)
{
    for (struct wipe *wipe = e->wipes; wipe; wipe = wipe->next) {
        execution_spend(e, sizeof *wipe);
        if (!wipe->cell)
            continue;
        wipe->saved = *wipe->cell;
        *wipe->cell = (struct cell){ .tag = CELL_NULL };
    }
}

static void restore_wiped(struct execution *e)
{
    for (const struct wipe *wipe = e->wipes; wipe; wipe = wipe->next)
        if (wipe->cell && cell_state(&wipe->saved) != CELL_NULL)
            *wipe->cell = wipe->saved;
}

bool increments_begin(struct execution *e, struct writer *w, struct ledger *ledger, uint32_t index)
{
    settle_fetches(e, index);
    hide_wiped(e);
    w->ledger = ledger;
    w->reporter.fetches = e->fetches;
    w->reporter.round = ++e->increments_written;
    return !execution_is_spent(e);
}

void increments_end(struct execution *e, struct writer *w, uint32_t index)
{
    struct ledger *ledger = w->ledger;
    w->ledger = NULL;
    restore_wiped(e);
    /* Taking the newest first, and putting each first, restores the order of the response. */
    for (struct debt *debt = ledger->debts, *next; debt; debt = next) {
        struct increment_state *state = &e->increments[debt->increment];
        next = debt->next;
        e->increments_owed += !state->debts;
        debt->next = state->debts;
        state->debts = debt;
    }
    for (struct wipe *wipe = ledger->wipes, *next; wipe; wipe = next) {
        next = wipe->next;
        /* No debt can lie below what the first part has wiped. */
        wipe->path.len = index == 0 ? 0 : wipe->path.len;
        wipe->next = e->wipes;
        e->wipes = wipe;
    }
}

/* Whether an increment has nulled the object, or one above it, since the debt was noted. */
static bool is_void(struct execution *e, const struct debt *debt)
{
    for (const struct wipe *wipe = e->wipes; wipe && wipe->path.len > 0; wipe = wipe->next) {
        size_t len = wipe->path.len;
        execution_spend(e, len);
        if (str_starts_with(debt->path, wipe->path) && (debt->path.len == len || debt->path.ptr[len] == ','))
            return true;
    }
    return false;
}

static bool write_item(struct execution *e, struct writer *w, const struct debt *debt)
{
    const struct program_increment *increment = &e->program->increments.items[debt->increment];
    struct buffer *out = w->out;
    w->reporter.path = debt->path;
    buffer_append(out, STR("{\"data\":"));
    if (cell_state(&debt->row->self) == CELL_NOTED)
        reporter_add_notes(&w->reporter, debt->row->self.noted, NULL);
    if (!writer_write(w, debt->row,
                      e->program->branches.items[increment->first_branch + debt->branch].outputs))
        return false;
    buffer_append(out, STR(",\"path\":["));
    if (debt->path.len > 0)
        buffer_append(out, (struct str){ debt->path.ptr + 1, debt->path.len - 1 });
    buffer_append_char(out, ']');
    if (increment->label.len > 0) {
        buffer_append(out, STR(",\"label\":"));
        buffer_append(out, program_str(e->program, increment->label));
    }
    w->reporter.path = STR("");
    if (debt == e->increments[debt->increment].debts || !debt->next)
        reporter_finish(&w->reporter, e);
    e->has_reported |= writer_flush_errors(w);
    buffer_append(out, STR("},"));
    return true;
}

static bool write_increment(struct execution *e, struct writer *w, uint32_t index)
{
    struct ledger ledger = { .e = e };
    bool is_written = increments_begin(e, w, &ledger, index);
    for (const struct debt *debt = e->increments[index].debts; debt && is_written; debt = debt->next)
        is_written = (is_void(e, debt) || write_item(e, w, debt)) && !execution_is_spent(e);
    e->increments[index].debts = NULL;
    e->increments_owed--;
    increments_end(e, w, index);
    return is_written;
}

bool increments_write_ready(struct execution *e, struct writer *w)
{
    struct buffer *out = w->out;
    buffer_append(out, STR("{\"incremental\":["));
    size_t start = out->len;
    for (uint32_t i = 1; i < e->program->increments.count; i++)
        if (is_ready(e, i) && !write_increment(e, w, i))
            return false;
    out->len -= out->len > start;
    buffer_append_char(out, ']');
    return !execution_is_spent(e);
}
