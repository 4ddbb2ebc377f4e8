// Fetches, subscriptions and Redis agree on which certificates fit a host's name.
import assert from 'node:assert/strict';
import https from 'node:https';
import test from 'node:test';
import { compose, startEventSubgraph, startRedis, startRouter, tempFile } from '../lib/index.js';
import { subscribe } from '../subscriptions/client.js';
import { createAuthority, createCertificate } from './certificates.js';
import { startProxy } from './proxy.js';

const authority = createAuthority('test');
const identity = createCertificate(authority, 'DNS:localhost,DNS:*.pods.test,DNS:web*.part.test,DNS:*.test,DNS:dotted.name.test.');
const trust = { certificate_authorities: authority.cert };

// All but the first go through a proxy, so that no name is looked up. Their fetches are then libcurl's.
const FITS = {
  'localhost.': true,
  'a.pods.test': true,
  'A_b.Pods.test.': true,
  'dotted.name.test': true,
  'a.b.pods.test': false,
  'pods.test': false,
  'web1.part.test': false,
};

test('fetches and subscriptions', async (t) => {
  const hosts = Object.keys(FITS);
  const names = hosts.map((_, index) => `host${index}`);
  const sdlOf = (fields) => ['Query', 'Subscription'].map((type) => `type ${type} { ${fields.map((name) => `${name}: Int`).join(' ')} }`).join(' ');
  const serverNames = new Set();
  const subgraph = await startEventSubgraph(t, {
    sdl: sdlOf(names),
    scheme: 'https',
    createServer: (handler) => https.createServer(identity, handler).on('secureConnection', ({ servername }) => serverNames.add(servername)),
    onSubscribe: (source) => source.push(1),
  });
  const proxy = await startProxy(t);
  const router = await startRouter(t, {
    supergraph: compose(Object.fromEntries(names.map((name, index) => [name, { sdl: sdlOf([name]), url: `https://${hosts[index]}:${subgraph.port}/` }]))),
    config: {
      include_subgraph_errors: { all: true },
      tls: { subgraph: { all: trust } },
      traffic_shaping: { subgraphs: Object.fromEntries(names.slice(1).map((name) => [name, { proxy: proxy.url }])) },
    },
  });

  for (const [index, host] of hosts.entries()) {
    const stream = await subscribe(t, router, `subscription { ${names[index]} }`);
    for (const { errors } of [await router.query(`{ ${names[index]} }`), await stream.next()]) {
      assert.match(`${host}: ${JSON.stringify(errors ?? 'fits')}`, FITS[host] ? /"fits"$/ : /subject name/);
    }
    stream.close();
  }
  assert.ok(serverNames.has('localhost'));
  assert.deepEqual([...serverNames].filter((name) => name.endsWith('.')), []);
});

test('Redis, by a name with a trailing dot', async (t) => {
  const redis = await startRedis(t, { tls: { certFile: tempFile('cert', identity.cert), keyFile: tempFile('key', identity.key), caFile: authority.certFile } });
  const tls = { ...trust, client_authentication: { certificate_chain: identity.cert, key: identity.key } };
  const router = await startRouter(t, {
    supergraph: compose({ unused: { sdl: 'type Query { a: Int }', url: 'http://127.0.0.1:1/' } }),
    config: {
      redis: { url: `rediss://localhost.:${redis.port}`, tls, timeout: '20s' },
      traffic_shaping: { router: { global_rate_limit: { capacity: 100, interval: '1h' } } },
    },
  });
  await router.data('{ __typename }');
  assert.equal(redis.call('keys', '*').length, 1);
});
