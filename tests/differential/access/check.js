// Compares the router with graphql-js, whose resolvers throw for what the caller may not see.
import assert from 'node:assert/strict';
import { startWhoami } from '../../e2e/auth/application.js';
import { bearer, createKey, keySetFile } from '../../e2e/auth/tokens.js';
import { describe } from '../check.js';
import { withDefers } from '../generate/defer.js';
import { randomOperation } from '../generate/operation.js';
import { randomSupergraph } from '../generate/supergraph/index.js';
import { Bench } from '../judge/bench.js';
import { shrink } from '../judge/shrink.js';
import { hash, Random } from '../random.js';
import { loadSupergraph } from '../schema/supergraph.js';
import { POLICY_CONFIG, Rules, claimsOf, randomCaller } from './rules.js';

const EVERYTHING = { requiresScopes: ['a', 'b', 'c', 'i'], policy: ['p', 'q'] };
const key = createKey('HS256');

/** A plan may fetch a protected key or requirement, and cannot spare an object whose type it does not know yet. */
function needlessFetch(rules, caller, { resolved }) {
  return resolved.find(({ place, fieldName }) => {
    const { inKey, inRequires } = rules.graph.facts.get(`${place.object.type}.${fieldName}`);
    return !inKey && !inRequires && !place.behindInterfaceObject && rules.denies(caller, place.object.type, fieldName);
  });
}

/**
 * Runs each operation for a caller who may see everything, and then, with that program in the cache, for two
 * others, also with @defer. A caller's claims are a JWT's, or the application's for a session or an opaque token.
 * Gives the number of those responses that denied something.
 */
export async function checkAccess(t, seed, operations) {
  const graph = loadSupergraph(randomSupergraph(seed).sdl);
  const random = new Random('access', seed);
  const rules = new Rules(graph, random, seed % 2 === 1);
  const whoami = await startWhoami(t);
  const credentials = new Random('credentials', seed);
  const headersOf = (caller) => {
    const form = credentials.int(0, 2);
    if (!caller) return [undefined, { cookie: 'sid=ended' }, bearer('revoked')][form];
    const { id, headers } = whoami.signIn(claimsOf(caller));
    return [bearer(key.sign(claimsOf(caller))), headers, bearer(id)][form];
  };
  const router = { jwt: { jwks: [{ url: keySetFile(key) }] }, external: { url: whoami.url, timeout: '30s' } };
  const config = { authentication: { router }, authorization: { policies: POLICY_CONFIG } };
  const bench = await Bench.open(t, { ...graph, sdl: rules.sdl }, config, { workers: 1 });
  let denying = 0;
  for (let index = 0; index < operations; index++) {
    const request = randomOperation(graph, hash('operation', seed, index));
    for (const caller of [EVERYTHING, randomCaller(random), randomCaller(random)]) {
      const world = `${hash('world', seed, index)}${random.chance(0.3) ? ':faults' : ''}`;
      const again = `caller: ${JSON.stringify(caller)}\nagain: make differential ARGS="--access --seed ${seed} --count 1 --operations ${index + 1}"`;
      bench.caller = { headers: headersOf(caller), judge: rules.judgeFor(caller) };
      for (const deferred of caller === EVERYTHING ? [undefined] : [undefined, withDefers(graph.api, request, random)]) {
        const outcome = await bench.run(request, world, deferred);
        if (outcome.skipped) break;
        if (outcome.finding) assert.fail(`${describe(deferred ? outcome : await shrink(bench, outcome, world))}\n${again}`);
        const fetched = needlessFetch(rules, caller, outcome.trace);
        const finding = fetched && { kind: 'fetched', detail: `${fetched.place.object.type}.${fetched.fieldName}` };
        if (finding) assert.fail(`${describe({ ...outcome, finding })}\n${again}`);
        if (JSON.stringify(outcome.response).includes('UNAUTHORIZED_FIELD_OR_TYPE')) denying++;
      }
    }
  }
  return denying;
}
