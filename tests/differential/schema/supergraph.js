// Reads a supergraph into the `graph` object that the other modules share.
import { Supergraph } from '@apollo/federation-internals';
import { buildASTSchema, parse, visit } from 'graphql';
import { gatherFieldFacts } from './field-facts.js';
import { Subgraph } from './subgraph.js';

/** `schema` is the whole supergraph, `api` the part that clients see. */
export function loadSupergraph(sdl) {
  const parsed = Supergraph.build(sdl, { supportedFeatures: null });
  const schema = buildASTSchema(parse(sdl), { assumeValid: true });
  const graph = {
    sdl,
    schema,
    api: parsed.apiSchema().toGraphQLJSSchema(),
    subgraphs: parsed.subgraphs().values().map((s) => new Subgraph(s, s.schema.toGraphQLJSSchema(), schema)),
  };
  return { ...graph, facts: gatherFieldFacts(graph) };
}

/** The same text, with each subgraph's URL replaced by `urlOf(name)`. */
export function rewriteUrls(sdl, urlOf) {
  const edits = [];
  visit(parse(sdl), {
    Directive(directive) {
      if (!directive.name.value.endsWith('__graph')) return;
      const argument = (name) => directive.arguments.find((a) => a.name.value === name).value;
      edits.push({ ...argument('url').loc, text: JSON.stringify(urlOf(argument('name').value)) });
    },
  });
  return edits.reduceRight((text, edit) => text.slice(0, edit.start) + edit.text + text.slice(edit.end), sdl);
}
