#include "schema/validation/rules.h"

#include "base/buffer.h"

enum { MAX_NAMES_SHOWN = 8 };

struct cycle_search {
    struct validation *validation;
    VEC(const struct ast_selection *) path; /* the spreads that led here */
    bool has_found;
};

static void report_cycle(struct cycle_search *search, uint32_t start)
{
    struct validation *validation = search->validation;
    const struct ast_selection *const *spreads = search->path.items + start;
    uint32_t count = search->path.count - start;
    struct buffer via = buffer_in(validation->scratch);
    for (uint32_t i = 0; i + 1 < count && i < MAX_NAMES_SHOWN; i++)
        buffer_format(&via, "%s\"%.*s\"", i == 0 ? " via " : ", ", EXCERPT_ARG(spreads[i]->name.text));
    if (count > MAX_NAMES_SHOWN + 1)
        buffer_format(&via, " and %u more", count - MAX_NAMES_SHOWN - 1);

    struct request_error *error =
        validation_error(validation, spreads[0]->offset, "Cannot spread fragment \"%.*s\" within itself%.*s.",
                         EXCERPT_ARG(spreads[count - 1]->name.text), STR_ARG(buffer_need(&via)));
    for (uint32_t i = 1; i < count; i++)
        validation_locate(validation, error, spreads[i]->offset);
    search->has_found = true;
}

static void search_from(struct cycle_search *search, struct outline *fragment)
{
    struct validation *validation = search->validation;
    fragment->cycle_search = SEARCH_UNDER_WAY;
    fragment->place_in_path = search->path.count;
    VEC_EACH (spread, fragment->spreads) {
        /* Each spread is a level of nesting, so a longer path is too deep whether or not it closes. */
        if (search->path.count >= validation->options->parse.max_depth)
            validation_refuse_depth(validation, spread.node->offset);
        struct outline *target = outline_of_spread(validation, spread);
        VEC_PUSH(validation->scratch, search->path, spread.node);
        if (target->cycle_search == SEARCH_NOT_BEGUN)
            search_from(search, target);
        else if (target->cycle_search == SEARCH_UNDER_WAY)
            report_cycle(search, target->place_in_path);
        search->path.count--;
    }
    fragment->cycle_search = SEARCH_DONE;
    VEC_PUSH(validation->scratch, validation->fragments_bottom_up, fragment);
}

bool check_fragment_cycles(struct validation *validation)
{
    struct cycle_search search = { .validation = validation };
    for (uint32_t i = 0; i < validation->document->fragments.count; i++)
        if (validation->fragments[i].cycle_search == SEARCH_NOT_BEGUN)
            search_from(&search, &validation->fragments[i]);
    return !search.has_found;
}
