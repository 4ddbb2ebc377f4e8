// What a token adds to the instructions of a small request, as callgrind counts them, against a router that reads
// no tokens and a request that has none. Fails if one that was seen before, or a session, adds 20% or more.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { startWhoami } from '../e2e/auth/application.js';
import { authentication, bearer, createKey, keySetFile } from '../e2e/auth/tokens.js';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { SHOP, compose, postRequest, startRouter, startSubgraph, tempPath } from '../e2e/lib/index.js';

const [FEW, MANY] = [50, 350];
const MAX_SHARE = 0.2;
const OPERATIONS = { 'one fetch': '{ me { name } }', 'one entity hop': '{ me { name reviews { body } } }' };

const key = createKey('RS256', 'NjVBRjY5MDlCMUIwNzU4RTA2QzZFMDQ4');
const claims = { iss: 'https://id.example.com/', aud: ['shop', 'https://id.example.com/userinfo'], scope: 'openid profile email read:name' };
const tokenOf = (user) => key.sign({ ...claims, sub: `auth|${String(user).padStart(24, '0')}` });
const jwt = { authentication: authentication({ url: keySetFile(key), issuers: [claims.iss], audiences: ['shop'] }) };

async function instructions(t, { supergraph, config, headersFor }, query, requests) {
  const file = tempPath('callgrind.out');
  const wrapper = ['valgrind', '--tool=callgrind', '--quiet', `--callgrind-out-file=${file}`];
  // When a lease on a connection ends depends on the clock, which would blur the count.
  const router = await startRouter(t, { supergraph, config: { ...config, traffic_shaping: { all: { connection_reuse: 'always' } } }, workers: 1, wrapper });
  const connection = await router.connect();
  for (let i = 0; i < requests; i++) assert.equal((await connection.exchange(postRequest({ query }, headersFor?.(i)))).json.data.me.name, 'Ada');
  await router.stop();
  return Number(/^summary: (\d+)/m.exec(readFileSync(file, 'utf8'))[1]);
}

await outsideTest(async (t) => {
  const supergraph = compose({ accounts: await startSubgraph(t, SHOP.accounts), reviews: await startSubgraph(t, SHOP.reviews) });
  const guarded = supergraph.replace(/^ {2}me: User/m, '$& @authenticated @requiresScopes(scopes: [["admin"], ["read:name"]])');
  assert.notEqual(guarded, supergraph);
  const seen = bearer(tokenOf(0));
  const whoami = await startWhoami(t);
  const external = { authentication: { router: { external: { url: whoami.url, cache_for: '1h', timeout: '30s' } } } };
  const session = { cookie: `${whoami.signIn({ ...claims, sub: 'ada' }).headers.cookie}; rest=`.padEnd(seen.authorization.length, 'x') };
  const cases = {
    'no token': { supergraph },
    'token seen before': { supergraph, config: jwt, headersFor: () => seen, isBounded: true },
    'the same, with two rules': { supergraph: guarded, config: jwt, headersFor: () => seen, isBounded: true },
    'session seen before': { supergraph, config: external, headersFor: () => session, isBounded: true },
    'new token': { supergraph, config: jwt, headersFor: (i) => bearer(tokenOf(i)) },
  };

  console.log(`RS256 tokens of ${tokenOf(0).length} bytes`);
  for (const [operation, query] of Object.entries(OPERATIONS)) {
    let base;
    for (const [name, setup] of Object.entries(cases)) {
      // The difference of two runs leaves out starting, planning and stopping.
      const [few, many] = [await instructions(t, setup, query, FEW), await instructions(t, setup, query, MANY)];
      const cost = (many - few) / (MANY - FEW);
      base ??= cost;
      console.log(`${operation.padEnd(15)} ${name.padEnd(25)} ${cost.toFixed(0).padStart(7)} instructions a request  +${(100 * (cost / base - 1)).toFixed(1)}%`);
      if (setup.isBounded && cost / base - 1 >= MAX_SHARE) process.exitCode = 1;
    }
  }
  assert.ok(!process.exitCode, 'a token that was seen before costs too much');
});
