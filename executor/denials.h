/* The errors that say which fields of an operation its caller may not see, whatever data there is. */
#ifndef EXECUTOR_DENIALS_H
#define EXECUTOR_DENIALS_H

#include "base/buffer.h"
#include "executor/exchange.h"
#include "planner/program.h"

#define DENIAL_MESSAGE "\"Unauthorized field or type\""
#define DENIAL_EXTENSIONS "{\"code\":\"UNAUTHORIZED_FIELD_OR_TYPE\"}"

/* Appends a JSON list with an error for each of the program's denials, as far as the options' limits go. */
void denials_write_list(const struct program *program, const struct execution_options *options,
                        struct buffer *out);

#endif
