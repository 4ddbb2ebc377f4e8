// Seeded random supergraphs: drafts are made until Apollo's composition accepts one.
import { compose, CompositionError } from '../../../e2e/lib/compose.js';
import { Random } from '../../random.js';
import { addInaccessible, addOverrides, addProvides, addRequires } from './directives.js';
import { Draft } from './draft.js';
import { printDraft } from './print.js';
import { addAbstractTypes, addEntities, addEntityFields, addEntityInterface, addRoots, addValueTypes, completeInterfaces } from './types.js';

const STEPS = [
  addEntities, addEntityInterface, addValueTypes, addAbstractTypes, addEntityFields, addRoots,
  addOverrides, addRequires, addProvides, completeInterfaces, addInaccessible,
];

function randomSubgraphs(random) {
  const draft = new Draft(random, random.several(2, 6, (i) => 'abcdef'[i]));
  for (const step of STEPS) step(draft);
  return printDraft(draft);
}

/** Returns { subgraphs, sdl }. */
export function randomSupergraph(seed) {
  for (let attempt = 0; attempt < 200; attempt++) {
    const subgraphs = randomSubgraphs(new Random('supergraph', seed, attempt));
    try {
      return { subgraphs, sdl: compose(subgraphs) };
    } catch (error) {
      if (!(error instanceof CompositionError)) throw error;
    }
  }
  throw new Error(`no supergraph composed for seed ${seed}`);
}
