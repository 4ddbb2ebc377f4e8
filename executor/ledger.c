#include "executor/ledger.h"

enum { WORK_PER_ENTRY = 64 };

static struct str keep_path(struct ledger *ledger, const struct reporter *reporter,
                            const struct position *position)
{
    struct execution *e = ledger->e;
    e->scratch.len = 0;
    reporter_write_path(reporter, position, &e->scratch);
    char *copy = e->scratch.len > 0 ? arena_alloc(e->arena, e->scratch.len) : NULL;
    execution_spend(e, WORK_PER_ENTRY + e->scratch.len);
    return copy ? (struct str){ memcpy(copy, e->scratch.data, e->scratch.len), e->scratch.len } : STR("");
}

bool ledger_add_debt(struct ledger *ledger, const struct reporter *reporter, struct row *row,
                     const struct position *position, size_t offset)
{
    struct debt *debt = arena_alloc(ledger->e->arena, sizeof *debt);
    if (!debt)
        return false;
    uint32_t branch = row_branch(row);
    *debt = (struct debt){
        .row = row,
        .branch = branch == PROGRAM_NONE ? 0 : branch,
        .increment = position->output->increment,
        .path = keep_path(ledger, reporter, position->up),
        .offset = offset,
        .next = ledger->debts,
    };
    ledger->debts = debt;
    return !execution_is_spent(ledger->e);
}

bool ledger_add_null(struct ledger *ledger, const struct reporter *reporter, const struct position *position,
                     size_t offset)
{
    struct cell *cell = ledger->rewound;
    ledger->rewound = NULL;
    if (!position || !position->output->is_shared)
        return true;
    struct wipe *wipe = arena_alloc(ledger->e->arena, sizeof *wipe);
    if (!wipe)
        return false;
    *wipe = (struct wipe){
        .cell = cell, .path = keep_path(ledger, reporter, position), .offset = offset, .next = ledger->wipes
    };
    ledger->wipes = wipe;
    return !execution_is_spent(ledger->e);
}

void ledger_rewind(struct ledger *ledger, struct cell *container, size_t offset)
{
    while (ledger->debts && ledger->debts->offset >= offset)
        ledger->debts = ledger->debts->next;
    while (ledger->wipes && ledger->wipes->offset >= offset)
        ledger->wipes = ledger->wipes->next;
    ledger->rewound = container;
}
