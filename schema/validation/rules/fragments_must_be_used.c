#include "schema/validation/rules.h"

/* As in graphql-js, a fragment that only unused ones spread is unused too. */
void check_fragments_are_used(struct validation *validation)
{
    VEC(const struct outline *) reached = { 0 };
    for (uint32_t i = 0; i < validation->document->operations.count; i++)
        VEC_PUSH(validation->scratch, reached, &validation->operations[i]);
    VEC_EACH (outline, reached) {
        VEC_EACH (spread, outline->spreads) {
            struct outline *target = outline_of_spread(validation, spread);
            if (!target->is_used)
                VEC_PUSH(validation->scratch, reached, target);
            target->is_used = true;
        }
    }

    VEC_EACH (fragment, validation->document->fragments) {
        if (validation->fragments[fragment->index].is_used)
            continue;
        const struct ast_fragment *namesake =
            map_get(&validation->fragments_by_name, NULL, fragment->name.text);
        if (!validation->fragments[namesake->index].is_used)
            validation_error(validation, fragment->offset, "Fragment \"%.*s\" is never used.",
                             EXCERPT_ARG(fragment->name.text));
    }
}
