// A subgraph that stops and starts again, with several workers.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import test from 'node:test';
import { eventually, faults, sleep } from '../lib/index.js';
import { inStep, startEcho as oneSubgraph, times, together } from './echo.js';
import { SERVERS, startLedger } from './ledger.js';

const startOnce = inStep(oneSubgraph);
const REFUSED = /^SUBREQUEST_HTTP_ERROR.*cannot connect/;
const PATIENT = { restart_grace: '25s' };

/** As `startEcho`, once the subgraph has answered. It keeps no connection, so each request finds out for itself. */
async function startEcho(t, shaping) {
  const started = await startOnce(t, { shaping: { connection_reuse: 'never', ...shaping } });
  assert.equal(await started.echo(), 'hello');
  started.subgraph.reset();
  return started;
}

/** With these, a fetch that waits for a restart outlasts the harness's patience. */
const startForGood = (t, options) => startOnce(t, { config: { include_subgraph_errors: { all: true }, traffic_shaping: { router: { timeout: '1h' }, all: { timeout: '1h', ...options } } } });

test('deploys', { concurrency: true }, together((it) => {
  for (const name of Object.keys(SERVERS)) {
    it(`${name} is stopped, and then killed, under load`, async (t) => {
      const { server: first, startAgain, send, runs } = await startLedger(t, name, { msEach: 5, shaping: PATIENT });
      const results = [];
      let isOver = false;
      let isDown = false;
      const load = times(12, async (index) => {
        while (!isOver) results.push({ wasDown: isDown, ...(await send(index % 3 === 0)) });
      });
      const progress = (count = results.length) => eventually('more answers', () => results.length > count + 60);
      let server = first;
      for (const stop of [(child) => child.signal('SIGTERM'), (child) => child.killGroup()]) {
        await progress();
        stop(server.child);
        await server.child.waitForExit();
        isDown = true;
        const late = times(4, async () => results.push({ wasDown: true, ...(await send(true)) }));
        server = await startAgain();
        isDown = false;
        await late;
      }
      await progress();
      isOver = true;
      await load;

      // Only a mutation that the old server had in hand is lost: nobody can tell whether it ran.
      const mayFail = ({ isMutation, wasDown, error }) => isMutation && !wasDown && /the connection ended/.test(error);
      assert.deepEqual(results.filter((result) => result.error && !mayFail(result)), []);
      const ran = runs().map(({ id }) => id);
      for (const { id, error } of results.filter(({ isMutation }) => isMutation)) {
        assert((error ? [0, 1] : [1]).includes(ran.filter((other) => other === id).length), id);
      }
    });
  }

  const WAYS = {
    'its own client': {},
    libcurl: { http_client: 'curl' },
    'a queue': { max_connections: 2 },
    'shared fetches': { deduplicate_query: true },
    'a breaker, which stays closed': { circuit_breaker: { failures: 1, open_for: '1h' }, retry: { max_attempts: 2 } },
  };
  for (const [name, shaping] of Object.entries(WAYS)) {
    it(`queries and mutations wait for a restart, with ${name}`, async (t) => {
      const { subgraph, echo, store } = await startEcho(t, { ...PATIENT, ...shaping });
      await subgraph.close();
      const answers = times(8, (index) => (index % 2 ? store : echo)(String(index)));
      await sleep(300);
      await subgraph.listen();
      assert.deepEqual(await answers, await times(8, String));
      assert.equal(subgraph.requests.length, 8);
    });
  }

  it('the grace is 2 s, and is given again only after an answer', async (t) => {
    const { subgraph, echo, store } = await startEcho(t);
    for (const send of [echo, store]) {
      await subgraph.close();
      const started = performance.now();
      assert.match(await send(), REFUSED);
      assert(performance.now() - started > 1900);
      // One that waited would see it come back.
      const answer = send();
      const back = Promise.race([answer, sleep(1700)]).then(() => subgraph.listen());
      assert.match(await answer, REFUSED);
      await back;
      assert.equal(await send(), 'hello');
    }
  });

  it('nothing waits for a subgraph that has never answered', async (t) => {
    const { subgraph, echo } = await startForGood(t, { restart_grace: '30m' });
    await subgraph.close();
    assert.match(await echo(), REFUSED);
  });

  it('0s turns it off', async (t) => {
    const { subgraph, echo } = await startEcho(t, { restart_grace: '0s' });
    subgraph.behaveOnce(faults.close);
    assert.match(await echo(), /without an answer/);
    await subgraph.close();
    const answer = echo();
    const back = Promise.race([answer, sleep(1700)]).then(() => subgraph.listen());
    assert.match(await answer, REFUSED);
    await back;
  });

  it("the wait ends with the fetch's time-out", async (t) => {
    const { subgraph, store } = await startEcho(t, { restart_grace: '30m', timeout: '2s' });
    await subgraph.close();
    assert.match(await store(), /cannot connect|timed out/);
  });

  it('a reload does not forget that the subgraph was healthy', async (t) => {
    const { subgraph, router, store } = await startEcho(t);
    const from = router.log.length;
    writeFileSync(router.files.config, JSON.stringify({ traffic_shaping: { all: PATIENT } }));
    router.child.signal('SIGHUP');
    await router.waitForLog(/reloaded/i, from);
    await subgraph.close();
    const answer = store();
    await sleep(300);
    await subgraph.listen();
    assert.equal(await answer, 'hello');
  });

  it('a query that a running subgraph drops goes again once, and a mutation never', async (t) => {
    const { subgraph, echo, store } = await startEcho(t);
    subgraph.behave(faults.close);
    assert.match(await echo(), /without an answer/);
    assert.equal(subgraph.requests.length, 2);
    assert.match(await store(), /without an answer/);
    assert.equal(subgraph.requests.length, 3);
  });

  it('the retry budget saves up while nothing is sent', async (t) => {
    const { subgraph, echo } = await startEcho(t, { retry: { max_attempts: 2, backoff: '1ms' } });
    await sleep(4000);
    subgraph.behave(faults.reply('', 503));
    await times(50, () => echo());
    assert.equal(subgraph.requests.length, 100);
  });
}));
