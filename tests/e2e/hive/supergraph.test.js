// The supergraph from Hive's CDN.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, runRouter, startRouter, tempFile } from '../lib/index.js';
import { REFUSED, RELOADED, hangUp, logAfter, served, startVersions, tagged } from '../process/versions.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';
import { KEY, answering, startRegistry } from './registry.js';

test("a supergraph from Hive's CDN", async (t) => {
  const { version } = await startVersions(t);
  const [main, mirror, storage] = [await startRegistry(t, { supergraph: version(1) }), await startRegistry(t), await startRegistry(t)];
  const env = { HIVE_CDN_ENDPOINT: `${main.endpoint}/, ${mirror.endpoint}/supergraph`, HIVE_CDN_KEY: `${KEY}\n` };
  const router = await startRouter(t, { config: tagged('a'), env: { ...env, HIVE_CDN_POLL_INTERVAL: '20ms', ROUTER_IN_CONTAINER: 'true' } });

  await t.test('is polled with its ETag, and a new one is served', async () => {
    assert.equal(await served(router), 'v1 a');
    await eventually('two polls', () => main.requests.filter(({ status }) => status === 304).length >= 2);
    await logAfter(router, RELOADED, () => (main.supergraph = version(2)));
    assert.equal(await served(router), 'v2 a');
    assert.equal(mirror.requests.length, 0);
  });

  await t.test('comes from the next endpoint after any failure', async () => {
    for (const [number, behaviour] of [[3, answering(403)], [7, answering(200, '<html>')], [8, answering(200, '')], [4, (response) => response.destroy()]]) {
      await logAfter(router, RELOADED, () => {
        mirror.supergraph = version(number);
        main.behaviour = behaviour;
      });
      assert.equal(await served(router), `v${number} a`);
    }
  });

  await t.test('keeps serving while the registry is dead or lies', async () => {
    const cutShort = (response) => response.writeHead(200, { 'content-length': 1e6 }).write(version(9), () => response.destroy());
    const lies = [[answering(500), /status is 500/], [answering(200, '<html>'), /Syntax Error/], [answering(200, ''), /empty/], [answering(304), /status is 304/], [cutShort, /Cannot download/]];
    for (const [behaviour, reason] of lies) {
      const from = router.log.length;
      mirror.behaviour = behaviour;
      await router.waitForLog(new RegExp(`Reload failed.*${reason.source}`), from);
      assert.equal(await served(router), 'v4 a');
    }
  });

  await t.test('follows a redirect to storage, without the key', async () => {
    storage.behaviour = answering(200, version(5));
    await logAfter(router, RELOADED, () => (main.behaviour = answering(302, '', { location: `${storage.origin}/bucket?signature=1` })));
    assert.equal(await served(router), 'v5 a');
    assert.equal(storage.requests[0].target, '/bucket?signature=1');
    await logAfter(router, REFUSED, () => (storage.behaviour = answering(302, '', { location: `${storage.origin}/again` })));
    assert(!JSON.stringify(storage.requests).includes(KEY));
    assert(!router.log.includes(KEY));
    await router.stop();
    main.behaviour = mirror.behaviour = undefined;
  });

  await t.test('yields to a supergraph that is named', async (t) => {
    const [file, other] = [tempFile('super.graphql', version(6)), await startRegistry(t, { supergraph: version(6) })];
    for (const [args, more, count] of [[['--supergraph', file], {}, 0], [[], { APOLLO_ROUTER_SUPERGRAPH_PATH: file }, 0], [[], {}, 1]]) {
      const { status } = await runRouter(['check', ...args], { env: { ...env, HIVE_CDN_ENDPOINT: other.endpoint, ...more } });
      assert.deepEqual([status, other.requests.length], [0, count]);
    }
  });

  await t.test('takes its interval in seconds too, and is asked for on SIGHUP', async (t) => {
    const slow = await startRouter(t, { config: tagged('b'), env: { ...env, HIVE_CDN_POLL_INTERVAL: '3600' } });
    main.supergraph = version(7);
    await hangUp(slow);
    await eventually('the new version', async () => (await served(slow)) === 'v7 b');
  });

  await t.test('is only taken from a server whose certificate is trusted, unless that is waived', async (t) => {
    const secure = await startRegistry(t, { supergraph: version(8), tls: createCertificate(createAuthority('Hive')) });
    const check = (more) => runRouter(['check'], { env: { ...env, HIVE_CDN_ENDPOINT: secure.endpoint, ...more } });
    assert.match((await check()).stderr, /certificate/);
    assert.equal(secure.requests.length, 0);
    assert.equal((await check({ HIVE_CDN_ACCEPT_INVALID_CERTS: 'true' })).status, 0);
  });

  await t.test('a fault in the variables is named, and the key is not', async () => {
    const faults = [
      [{ HIVE_CDN_KEY: '' }, /HIVE_CDN_ENDPOINT needs HIVE_CDN_KEY/],
      [{ HIVE_CDN_KEY: `${KEY}\nx: y` }, /HIVE_CDN_KEY cannot hold a line break/],
      [{ HIVE_CDN_KEY: `${KEY}-revoked` }, /supergraph: The status is 403.*supergraph: The status is 403/],
      [{ HIVE_CDN_ENDPOINT: KEY }, /HIVE_CDN_ENDPOINT: An endpoint must be a URL/],
      [{ HIVE_CDN_POLL_INTERVAL: 'often' }, /HIVE_CDN_POLL_INTERVAL must be a number of seconds/],
    ];
    for (const [more, message] of faults) {
      const { status, stdout, stderr } = await runRouter(['--listen', '127.0.0.1:0'], { env: { ...env, ...more } });
      assert.match(stderr, message);
      assert(status !== 0 && !(stdout + stderr).includes(KEY), stderr);
    }
  });
});
