/* Writes the errors that the writer meets, each with the client's path to it. */
#ifndef EXECUTOR_REPORTER_H
#define EXECUTOR_REPORTER_H

#include "executor/state.h"

#define DENIAL_MESSAGE "\"Unauthorized field or type\""
#define DENIAL_EXTENSIONS "{\"code\":\"UNAUTHORIZED_FIELD_OR_TYPE\"}"

/* A place in the response, as a chain through the writer's stack. NULL is `data` itself, or an increment's
 * object. */
struct position {
    const struct position *up;
    const struct program_output *output;
    uint32_t level; /* 0 for the field's value, and one more within each list */
    uint32_t index; /* in the list, above level 0 */
};

/* Collects the response's errors, apart from its data, which null propagation rewinds. */
struct reporter {
    const struct program *program;
    struct buffer text;       /* the errors, each after a comma */
    struct buffer violations; /* the same for complaints, if the options keep them out of the errors */
    bool hides_violations;
    uint32_t errors_left, violations_left;
    size_t max_bytes; /* no error is added past it */
    bool has_dropped;
    enum denial_report denials;
    /* With @defer, each increment is a round, and reports only what its own fetches have to say. */
    uint32_t round;
    const struct fetch_state *fetches; /* NULL without */
    struct str path;                   /* of the object that is being written: each segment after a comma */
};

enum complaint {
    COMPLAINT_NULL,
    COMPLAINT_HIDDEN,
    COMPLAINT_WRONG_VALUE,
    COMPLAINT_MISSING,
    COMPLAINT_UNKNOWN_TYPE,
    COMPLAINT_DISAGREEMENT,
};

/* Appends the whole path, each segment after a comma. */
void reporter_write_path(const struct reporter *reporter, const struct position *position,
                         struct buffer *out);

/* `rest` is more of the path, as in a note. */
void reporter_add(struct reporter *reporter, struct field_error *error, const struct position *position,
                  struct str rest);

/* What the router itself has found wrong with a field's value. */
void reporter_complain(struct reporter *reporter, enum complaint complaint, const struct position *position);

/* The error of an OUTPUT_ERROR. */
void reporter_add_planned(struct reporter *reporter, const struct position *position);

/* The error of an OUTPUT_DENIED, if the options want it there. */
void reporter_add_denial(struct reporter *reporter, const struct position *position);

/* Returns whether any of them is reported here. */
bool reporter_add_notes(struct reporter *reporter, const struct noted_cell *noted,
                        const struct position *position);

/* An error for each of the program's denials. */
void reporter_list_denials(struct reporter *reporter);

/* Adds the errors that name no place, and one that says if any were dropped. */
void reporter_finish(struct reporter *reporter, struct execution *e);

#endif
