#include "schema/validation/rules.h"

struct ast_fragment *resolve_spread(struct validation *validation, const struct ast_selection *spread)
{
    struct ast_fragment *fragment = map_get(&validation->fragments_by_name, NULL, spread->name.text);
    if (!fragment)
        validation_error(validation, spread->name.offset, "Unknown fragment \"%.*s\".",
                         EXCERPT_ARG(spread->name.text));
    return fragment;
}
