// The differential test on seeds of your choice.
//   --seed S        the first supergraph (random by default)
//   --count N       how many supergraphs
//   --operations N  operations on each
//   --access        scatter access rules over each supergraph, and ask as random callers
//   --quirks        subgraphs that disagree, keep state or fail
//   --cache         with the response cache on
//   --print         print the subgraphs and the supergraph of the seed, and test nothing
import test from 'node:test';
import { readOptions } from '../e2e/lib/options.js';
import { checkAccess } from './access/check.js';
import { checkCached, checkSeed } from './check.js';
import { randomSupergraph } from './generate/supergraph/index.js';
import { checkQuirks } from './quirks.js';

const { seed, count, operations, access, quirks, cache, print } = readOptions({ seed: Date.now() % 1e9, count: 50, operations: 25, access: false, quirks: false, cache: false, print: false });

if (print) {
  const { subgraphs, sdl } = randomSupergraph(seed, quirks);
  for (const [name, subgraph] of Object.entries(subgraphs)) console.log(`# subgraph ${name}\n${subgraph.sdl}`);
  console.log(`# supergraph\n${sdl}`);
} else {
  const check = quirks ? checkQuirks : (access && checkAccess) || (cache && checkCached) || checkSeed;
  for (let next = seed; next < seed + count; next++) test(`supergraph ${next}`, (t) => check(t, next, operations));
}
