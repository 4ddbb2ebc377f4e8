// Routers that share a Redis, each through a link that a test can cut or watch.
import { once } from 'node:events';
import net from 'node:net';
import { Client } from '../lib/client.js';
import { defer, eventually, sleep, startRouter } from '../lib/index.js';
import { metric, METRICS } from '../process/versions.js';
import { cacheConfig, PUBLIC, startCatalog } from './catalog.js';

const KEY = 'k3y';

/** What a sidecar's config needs besides the cache's own settings, as `cacheConfig` takes them. */
export const SIDECAR = {
  all: { invalidation: { enabled: true, shared_key: KEY } },
  cache: { invalidation: { listen: '127.0.0.1:0', path: '/invalidate' } },
  more: METRICS,
};

export async function invalidate(router, items) {
  const [, port] = await router.waitForLog(/Cache invalidation.*?127\.0\.0\.1:(\d+)/);
  const endpoint = Object.assign(new Client(), { address: { host: '127.0.0.1', port: Number(port) } });
  const { status } = await endpoint.post(JSON.stringify(items), { authorization: KEY }, '/invalidate');
  if (status !== 202) throw new Error(`an invalidation got ${status}`);
}

export const awaitCutOff = (router, value = 1) =>
  eventually(`router_response_cache_cut_off to be ${value}`, async () => (await metric(router, 'router_response_cache_cut_off')) === value);

/** A proxy in front of Redis. A command that `withholds` accepts is kept back, with all after it, until `mend`. */
export async function startLink(t, redis) {
  const sockets = new Set();
  const link = { isCut: false, withholds: () => false, onReply() {}, onCommand() {} };
  const server = net.createServer({ noDelay: true }, (client) => {
    if (link.isCut) return client.destroy();
    const upstream = net.connect({ port: redis.port, host: '127.0.0.1', noDelay: true });
    for (const [socket, other] of [[client, upstream], [upstream, client]]) {
      sockets.add(socket.on('error', () => {}).on('close', () => (sockets.delete(socket), other.end())));
    }
    upstream.on('data', (bytes) => (link.onReply(bytes), client.write(bytes)));
    client.on('data', (bytes) => {
      link.onCommand(bytes);
      if (link.withholds(bytes)) client.pause().unshift(bytes);
      else upstream.write(bytes);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  link.url = `redis://127.0.0.1:${server.address().port}`;
  link.cut = () => {
    link.isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  link.mend = () => {
    Object.assign(link, { isCut: false, withholds: () => false });
    for (const socket of sockets) socket.resume();
  };
  defer(t, () => (link.cut(), server.close()));
  return link;
}

let markers = 0;

/**
 * Waits until the router behind `link` has heard all that `from` has had to say. That sends a message that can be told by its
 * length, and a router asks for news only when it has dealt with what it has.
 */
export async function awaitHeard(from, link) {
  const count = 100 + (markers++ % 400);
  const items = Array.from({ length: count }, (_, i) => ({ kind: 'cache_tag', subgraphs: ['stock'], cache_tag: `marker ${i}` }));
  let hasArrived = false;
  const heard = new Promise((resolve) => {
    link.onReply = (bytes) => (hasArrived ||= bytes.includes(`$${17 + 8 * count}\r\n`));
    link.onCommand = (bytes) => hasArrived && bytes.includes('XREAD') && resolve(true);
  });
  // A gap takes the place of the messages that wait.
  await eventually('the other router to follow', () => invalidate(from, items).then(() => Promise.race([heard, sleep(300)])));
}

/** Through this top-level `redis`, one router gets another's entries, and follows its writes. */
export async function assertCacheIsShared(t, redis) {
  const settings = { rules: { 'Query.product': PUBLIC }, redis, ...METRICS };
  const { router: first, supergraph } = await startCatalog(t, settings);
  const second = await startRouter(t, { supergraph, config: cacheConfig(settings) });
  let serial = 0;
  await eventually('an entry from Redis', async () => {
    const query = `{ product(id: "x${serial++}") { name } }`;
    for (const router of [first, second]) await router.data(query);
    return metric(second, 'router_response_cache_redis_reads_total{subgraph_name="products",result="hit"}');
  });
  const name = async () => (await second.data('{ product(id: 1) { name } }')).product.name;
  await name();
  await first.data('mutation { rename(id: 1, name: "new") { name } }');
  await eventually('the write', async () => (await name()) === 'new');
}
