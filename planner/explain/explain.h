/* Listings of a program, for people and for tests. Equal programs give equal text. */
#ifndef PLANNER_EXPLAIN_EXPLAIN_H
#define PLANNER_EXPLAIN_EXPLAIN_H

struct buffer;
struct operation;
struct program;

enum explain_format { EXPLAIN_TEXT, EXPLAIN_JSON, EXPLAIN_MERMAID };

/* The fetch plan: each request with its subgraph, what it waits for, its entities and its operation. */
void explain_plan(const struct program *program, const struct operation *operation,
                  enum explain_format format, struct buffer *out);

/* The tables, shapes, targets and outputs that the executor runs. There is no EXPLAIN_MERMAID of them. */
void explain_program(const struct program *program, enum explain_format format, struct buffer *out);

#endif
