#include "schema/validation/rules.h"

void check_fragment_name_uniqueness(struct validation *validation)
{
    VEC_EACH (fragment, validation->document->fragments) {
        struct map_entry *entry =
            map_entry(&validation->fragments_by_name, validation->scratch, NULL, fragment->name.text);
        const struct ast_fragment *earlier = entry->value;
        entry->value = fragment;
        if (!earlier)
            continue;
        struct request_error *error = validation_error(validation, earlier->name.offset,
                                                       "There can be only one fragment named \"%.*s\".",
                                                       EXCERPT_ARG(fragment->name.text));
        validation_locate(validation, error, fragment->name.offset);
    }
}
