import assert from 'node:assert/strict';
import { ME, reconfigure, tally } from '../limits/tools.js';
import { eventually, startRouter, startShop, tempFile } from '../lib/index.js';
import { byHash, gist, withHash } from '../lib/persisted.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';

export const PASSWORD = 's3cret';

/** `server` is for `startRedis`, and `client` for the router's config. */
export function createTls() {
  const authority = createAuthority('redis');
  const { key, cert } = createCertificate(authority, 'IP:127.0.0.1');
  return {
    server: { certFile: tempFile('cert', cert), keyFile: tempFile('key', key), caFile: authority.certFile },
    client: { certificate_authorities: authority.cert, client_authentication: { certificate_chain: cert, key } },
  };
}

/** Two routers, of two workers each, that allow each client three requests an hour. */
export async function startPair(t, options) {
  const { router: first, supergraph } = await startShop(t, { config: {}, ...options });
  const second = await startRouter(t, { supergraph, config: {}, ...options });
  const routers = [first, second];
  const limit = { router: { client_rate_limit: { capacity: 3, interval: '1h', header: 'x-api-key' } } };
  let serial = 0;
  const fresh = () => ({ 'x-api-key': `client ${serial++}` });
  const sharesLimit = async () => {
    const client = fresh();
    return (await tally(8, (i) => routers[i % 2].post(ME, client))).ok === 3;
  };
  return {
    first,
    supergraph,
    fresh,
    configure: (config) => Promise.all(routers.map((router) => reconfigure(router, { traffic_shaping: limit, ...config }))),
    /** Alone, they would let six in. */
    async assertSharedLimits(count = 1) {
      for (let i = 0; i < count; i++) assert(await sharesLimit());
    },
    /** Until several clients in a row are limited by both together, which takes every worker and every node. */
    awaitSharedLimits: () => eventually('shared limits', async () => (await Promise.all(Array.from({ length: 12 }, sharesLimit))).every(Boolean)),
    awaitSharedQuery: () => eventually('a query to be known at the other router', async () => {
      const text = `query ${serial++}`;
      const query = `{ echo(text: "${text}") }`;
      await first.post(withHash(query), fresh());
      return gist((await second.post(byHash(query), fresh())).json).echo === text;
    }),
  };
}
