#include "schema/type_ref.h"

#include "schema/language/printer.h"
#include "schema/schema.h"

void type_ref_print(struct buffer *out, struct type_ref type)
{
    print_type(out, (struct ast_type){ .name.text = type.named->element.name,
                                       .list_depth = type.list_depth,
                                       .non_null = type.non_null });
}
