// Subgraphs that are offered more than they can serve, or that hang, with several workers.
import assert from 'node:assert/strict';
import test from 'node:test';
import { eventually, faults, postRequest, sleep, startShop as shop } from '../lib/index.js';
import { startEcho as twoSubgraphs } from '../lib/echo.js';
import { METRICS, metric } from '../process/versions.js';
import { inStep, startEcho as oneSubgraph, times, together } from './echo.js';
import { offer, startLedger as ledger } from './ledger.js';

const [startEcho, startTwo, startShop, startLedger] = [oneSubgraph, twoSubgraphs, shop, ledger].map(inStep);

const after = (ms) => async ({ execute, send }) => {
  await sleep(ms);
  send(await execute());
};

test('with max_connections', { concurrency: true }, together((it) => {
  const [PLACES, MS_EACH, TIMEOUT_MS, OFFERED_MS] = [4, 250, 2000, 4000];
  const CAPACITY = (PLACES * 1000) / MS_EACH;
  const TIMEOUT = { timeout: `${TIMEOUT_MS}ms` };
  for (const [name, load, shaping, routerShaping] of [['Starman', 1.25, TIMEOUT], ['Puma', 3, {}, TIMEOUT], ['Starman', 10, TIMEOUT]]) {
    it(`${name} at ${load} times its capacity spends its time on successes`, async (t) => {
      const { send, runs } = await startLedger(t, name, { msEach: MS_EACH, shaping: { max_connections: PLACES, ...shaping }, routerShaping });
      await send(false);
      // It begins with the backlog that such a load builds in time.
      const { startMs, results } = await offer(send, { atOnce: (CAPACITY * TIMEOUT_MS) / 1000, perSecond: CAPACITY * load, ms: OFFERED_MS });
      const ran = new Map(runs().map((run) => [run.id, run]));
      const failures = results.filter(({ error }) => error);
      assert(failures.length > 0);
      for (const { error } of failures) assert.match(error, /GATEWAY_TIMEOUT/);
      assert.deepEqual(failures.filter(({ id, isMutation }) => isMutation && ran.has(id)), []);

      // Turns at the server are counted, not timed, so that a stall of the machine spoils only a few.
      const starts = [...ran.values()].sort((a, b) => a.startMs - b.startMs);
      const ends = starts.map(({ endMs }) => endMs).sort((a, b) => a - b);
      const turns = starts.slice(PLACES)
        .map((run, i) => ({ ...run, ...results.find(({ id }) => id === run.id), freedMs: ends[i] }))
        .filter(({ freedMs }) => freedMs > startMs + TIMEOUT_MS / 2 && freedMs < results.at(-1).askedMs);
      const useful = turns.filter(({ error, askedMs, freedMs }) => !error && askedMs < freedMs);
      assert(useful.length > 0.9 * turns.length, `${useful.length} of ${turns.length} turns went to a fetch that was waiting, and succeeded`);
      const prompt = turns.filter((turn) => turn.startMs - turn.freedMs < MS_EACH / 10);
      assert(prompt.length > 0.75 * turns.length, `${prompt.length} of ${turns.length} turns began as soon as a place was free`);
    });
  }

  it('what cannot finish in time is refused unsent, and counted', async (t) => {
    const config = { ...METRICS, include_subgraph_errors: { all: true }, traffic_shaping: { all: { max_connections: 1, timeout: '3s' } } };
    const { subgraph, router, store } = await startEcho(t, { config });
    subgraph.behave(after(1600));
    const answers = await times(3, () => store());
    assert.deepEqual(answers.map((answer) => answer.replace(/^GATEWAY_TIMEOUT.*was not sent.*/, 'refused')).sort(), ['hello', 'refused', 'refused']);
    assert.equal(subgraph.requests.length, 1);
    assert.equal(await metric(router, 'router_subgraph_shed_requests_total{subgraph_name="echo"'), 2);
  });

  it('a mutation that is sent has its whole time-out, however long it waited', async (t) => {
    const { subgraph, store } = await startEcho(t, { shaping: { max_connections: 1, timeout: '4s' } });
    // The first gets no answer, from which the queue could conclude that the second is too late.
    subgraph.behaveOnce((exchange) => sleep(2000).then(() => faults.close(exchange)), after(2300));
    const first = store();
    await subgraph.waitForRequests(1);
    assert.equal(await store(), 'hello');
    assert.match(await first, /without an answer/);
  });

  it("a request's later fetch goes before the first fetches of newer requests", async (t) => {
    const config = { ...METRICS, traffic_shaping: { subgraphs: { accounts: { max_connections: 1 } } } };
    const { router, subgraphs: { accounts, reviews } } = await startShop(t, { config });
    const queued = (count) => eventually(`${count} to wait`, async () => (await metric(router, 'router_subgraph_queued_requests{subgraph_name="accounts"')) === count);
    const [releaseAccounts, releaseReviews] = [accounts.hold(), reviews.hold()];
    const answers = [router.data('mutation { addReview(body: "b") { author { name } } }'), router.data('{ echo(text: "a") }')];
    await Promise.all([accounts.waitForRequests(1), reviews.waitForRequests(1)]);
    await sleep(5);
    answers.push(router.data('{ echo(text: "b") }'));
    await queued(1);
    releaseReviews();
    await queued(2);
    releaseAccounts();
    await Promise.all(answers);
    assert.deepEqual(accounts.requests.map(({ query }) => query.includes('_entities')), [false, true, false]);
  });

  it('a query is not refused because the equal one that it joined has waited too long', async (t) => {
    const { subgraph, echo } = await startEcho(t, { shaping: { max_connections: 1, deduplicate_query: true, timeout: '4s' } });
    subgraph.behaveOnce(after(2200));
    const slow = echo('slow');
    await subgraph.waitForRequests(1);
    const early = echo();
    await sleep(1800);
    assert.equal(await echo(), 'hello');
    await Promise.all([slow, early]);
  });
}));

test("the breaker counts a subgraph's own failures, once each", { concurrency: true }, together((it) => {
  const breaker = (failures) => ({ circuit_breaker: { failures, open_for: '1h' } });
  const OPEN = /circuit breaker is open/;

  it('not a deadline that another subgraph has used up', async (t) => {
    const config = { include_subgraph_errors: { all: true }, traffic_shaping: { router: { timeout: '1s' }, subgraphs: { back: breaker(1) } } };
    const { router, front, back } = await startTwo(t, { config });
    front.behaveOnce(after(500));
    back.behave(faults.hang);
    assert.match(JSON.stringify(await router.query('{ item { detail } }')), /GATEWAY_TIMEOUT/);
    assert.match(JSON.stringify(await router.query('{ other }')), /GATEWAY_TIMEOUT/);
    assert.match(JSON.stringify(await router.query('{ other }')), OPEN, "but one that had all of the request's time");
  });

  for (const [name, shaping] of Object.entries({ 'a shared fetch': { deduplicate_query: true }, 'time-outs in the queue': { max_connections: 1 } })) {
    it(`not each waiter of ${name}`, async (t) => {
      const { subgraph, router, echo } = await startEcho(t, { shaping: { ...shaping, ...breaker(2), timeout: '1s' } });
      const release = subgraph.hold();
      for (const answer of await times(6, () => echo())) assert.match(answer, /^GATEWAY_TIMEOUT/);
      release();
      assert.equal(await echo(), 'hello');
      assert.doesNotMatch(router.log, /breaker has opened/);
    });

    it(`but a subgraph that hangs behind ${name}`, async (t) => {
      const { subgraph, router, echo } = await startEcho(t, { shaping: { ...shaping, ...breaker(1), timeout: '1s' } });
      subgraph.behave(faults.hang);
      await times(3, () => echo());
      await router.waitForLog(/breaker has opened/);
      assert.match(await echo(), OPEN);
    });
  }

  it('not the late failure of a fetch that has timed out already', async (t) => {
    const { subgraph, echo } = await startEcho(t, { shaping: { max_connections: 1, ...breaker(2), timeout: '1s' } });
    let fail;
    subgraph.behaveOnce(({ send }) => (fail = () => send('', 503)));
    assert.match(await echo(), /^GATEWAY_TIMEOUT/);
    fail();
    assert.equal(await echo(), 'hello');
  });
}));

/** Sends `count` queries that `subgraph` holds, one after the other, and gives the codes of those refused. */
async function fill(router, subgraph, count) {
  const refusals = [];
  for (let sent = 1; sent <= count; sent++) {
    const connection = await router.connect();
    await new Promise((resolve) => {
      const noteRefusal = ({ status, json }) => refusals.push(`${status} ${json.errors?.[0].extensions.code}`);
      subgraph.behave(resolve);
      connection.exchange(postRequest({ query: '{ echo }' })).then(noteRefusal, () => {}).then(resolve);
    });
  }
  return [...refusals];
}

test("no one subgraph holds all of the router's places", async (t) => {
  const LIMITED = { traffic_shaping: { router: { concurrency_limit: 64 } } };
  // By default there are no more places than the limit on open files leaves connections.
  for (const [name, options, count] of [['concurrency_limit', { config: LIMITED }, 70], ['open files', { wrapper: ['prlimit', '--nofile=600'] }, 0]]) {
    await t.test(`as ${name} bounds them`, async (inner) => {
      const { router, front } = await startTwo(inner, options);
      const places = count ? 64 : Number((await router.waitForLog(/max_connections\W+(\d+)/))[1]);
      const refusals = await fill(router, front, count || places - 2);
      assert.deepEqual([...new Set(refusals)], ['200 REQUEST_CONCURRENCY_LIMITED']);
      assert(front.requests.length >= (places * 7) / 8, `${front.requests.length} of ${places}`);
      assert.deepEqual(await router.data('{ other }'), { other: 'other' });

      front.behave();
      await front.close();
      await front.listen();
      await eventually('the places to come free', async () => (await router.query('{ echo(text: "a") }')).data.echo === 'a');
    });
  }

  await t.test('unless it is the only one', async (inner) => {
    const { router, subgraph } = await startEcho(inner, { config: LIMITED, workers: 1 });
    assert.deepEqual(await fill(router, subgraph, 65), ['503 REQUEST_CONCURRENCY_LIMITED']);
    await subgraph.close();
  });
});
