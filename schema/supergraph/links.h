/* The specifications that a supergraph links with @link or @core, and the names that it gives their parts. */
#ifndef SCHEMA_SUPERGRAPH_LINKS_H
#define SCHEMA_SUPERGRAPH_LINKS_H

#include "schema/supergraph/loader.h"
#include "schema/supergraph/specifications.h"

/* Reads the directives of the schema definition and its extensions. */
void links_read(struct loader *loader, ast_directives directives);

/* Whether one of Apollo's specifications is linked. */
bool links_have(const struct loader *loader, struct str specification);

/* Fails if a link is one that must be obeyed, and the router cannot. */
void links_check_support(struct loader *loader);

/* Whether a name belongs to a linked specification, and so is no part of the API schema. */
bool links_own_type(const struct loader *loader, struct str name);
bool links_own_directive(struct loader *loader, struct str name);

/* What one of Apollo's specifications calls the directive; empty if it is not one of that's. */
struct str links_name_in(struct loader *loader, struct str directive, struct str specification);

/* Whether this is the join specification's enum of subgraphs. */
bool links_is_graph_enum(const struct loader *loader, struct str name);

/* Fails on a directive that is unknown, is not implemented or has an argument that is neither. The schema's
 * directives must have been declared. */
void links_check_use(struct loader *loader, const struct ast_directive *directive);

/* Whether any use that has been checked was of @authenticated, @requiresScopes or @policy. */
bool links_have_guarded_access(const struct loader *loader);

/* Whether any was of the cost specification, or of @join__directive, which may wrap one. */
bool links_may_have_costs(const struct loader *loader);

enum role links_role(struct loader *loader, const struct ast_directive *directive);

#endif
