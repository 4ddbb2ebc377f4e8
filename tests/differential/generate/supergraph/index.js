// Seeded random supergraphs: drafts are made until Apollo's composition accepts one.
import { compose, CompositionError } from '../../../e2e/lib/compose.js';
import { Random } from '../../random.js';
import { addInaccessible, addOverrides, addProvides, addRequires } from './directives.js';
import { Draft } from './draft.js';
import { printDraft } from './print.js';
import {
  addAbstractTypes, addEntities, addEntityFields, addEntityInterface, addNamespaces, addRoots, addSharedFields, addSpareKeys,
  addUnevenInterface, addValueTypes, completeInterfaces,
} from './types.js';

const STEPS = [
  addEntities, addEntityInterface, addSpareKeys, addValueTypes, addAbstractTypes, addEntityFields, addRoots, addSharedFields, addUnevenInterface,
  addOverrides, addRequires, addProvides, completeInterfaces, addInaccessible, addNamespaces,
];
const FOR_QUIRKS = [addSpareKeys, addSharedFields, addUnevenInterface, addNamespaces];

export function randomSubgraphs(random, forQuirks) {
  const draft = new Draft(random, random.several(2, 6, (i) => 'abcdef'[i]));
  for (const step of STEPS) if (forQuirks || !FOR_QUIRKS.includes(step)) step(draft);
  return printDraft(draft);
}

/** Returns { subgraphs, sdl }. `forQuirks` adds the shapes that the quirks of a world need. */
export function randomSupergraph(seed, forQuirks = false) {
  for (let attempt = 0; attempt < 200; attempt++) {
    const subgraphs = randomSubgraphs(new Random('supergraph', seed, attempt), forQuirks);
    try {
      return { subgraphs, sdl: compose(subgraphs) };
    } catch (error) {
      if (!(error instanceof CompositionError)) throw error;
    }
  }
  throw new Error(`no supergraph composed for seed ${seed}`);
}
