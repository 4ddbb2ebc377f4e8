#include "schema/validation/rules.h"

#include "schema/language/sdl.h"

void check_executable_definitions(struct validation *validation)
{
    VEC_EACH (definition, validation->document->definitions) {
        if (definition->kind == AST_SCHEMA_DEFINITION)
            validation_error(validation, definition->offset, "The schema definition is not executable.");
        else
            validation_error(validation, definition->offset, "The \"%.*s\" definition is not executable.",
                             EXCERPT_ARG(definition->name.text));
    }
}
