/* The fetch plan as a Mermaid flowchart. Runs under a guard. */
#ifndef PLANNER_EXPLAIN_MERMAID_H
#define PLANNER_EXPLAIN_MERMAID_H

struct buffer;
struct fetch_reasons;
struct program;

void explain_mermaid(const struct program *program, const struct fetch_reasons *reasons, struct buffer *out);

#endif
