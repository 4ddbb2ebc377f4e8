import { compose } from './compose.js';
import { startRouter } from './router.js';
import { startSubgraph } from './subgraph.js';

/**
 * Starts subgraphs, composes them and starts the router; gives `{ router, subgraphs, supergraph }`.
 *
 * Each of `definitions`, by name, is the options of `startSubgraph`, or anything with `sdl` and `url` that
 * already runs. `options` are those of `startRouter`.
 */
export async function startGraph(t, definitions, options = {}) {
  const subgraphs = {};
  for (const [name, definition] of Object.entries(definitions)) {
    subgraphs[name] = definition.url ? definition : await startSubgraph(t, definition);
  }
  const supergraph = compose(subgraphs);
  return { router: await startRouter(t, { supergraph, ...options }), subgraphs, supergraph };
}
