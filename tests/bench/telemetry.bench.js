// What telemetry adds to the instructions of a small request, one entity hop, as callgrind counts them.
// Fails if metrics add 5% or more, or if usage with its metrics by operation adds another 5%.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { SHOP, compose, faults, postRequest, startRouter, startSubgraph, tempPath } from '../e2e/lib/index.js';
import { PROMETHEUS } from '../e2e/telemetry/metrics.js';

const [FEW, MANY] = [50, 550];
const [MAX_METRICS_SHARE, MAX_USAGE_SHARE] = [0.05, 0.05];
const REQUEST = postRequest({ query: '{ me { name reviews { body } } }' });
const NAMED_REQUEST = postRequest({ query: 'query Mine { me { name reviews { body } } }' },
  { 'apollographql-client-name': 'web', 'apollographql-client-version': '4.2' });

async function instructions(t, supergraph, telemetry, request, requests) {
  const file = tempPath('callgrind.out');
  const wrapper = ['valgrind', '--tool=callgrind', '--quiet', `--callgrind-out-file=${file}`];
  // When a lease on a connection ends depends on the clock, which would blur the count.
  const config = { telemetry, traffic_shaping: { all: { connection_reuse: 'always' } } };
  const router = await startRouter(t, { supergraph, config, workers: 1, wrapper });
  const connection = await router.connect();
  for (let i = 0; i < requests; i++) assert.equal((await connection.exchange(request)).json.data.me.reviews.length, 2);
  await router.stop();
  return Number(/^summary: (\d+)/m.exec(readFileSync(file, 'utf8'))[1]);
}

await outsideTest(async (t) => {
  const supergraph = compose({ accounts: await startSubgraph(t, SHOP.accounts), reviews: await startSubgraph(t, SHOP.reviews) });
  const collector = await startSubgraph(t, SHOP.accounts);
  collector.behave(faults.reply(''));
  const otlp = { enabled: true, protocol: 'http', endpoint: collector.url };
  const settings = {
    nothing: {},
    metrics: { exporters: PROMETHEUS },
    'access log': { access_log: true },
    'slow operations': { slow_operations: { over: '1h' } },
    'tracing, not sampled': { exporters: { tracing: { otlp, common: { sampler: 'always_off' } } } },
    'tracing, sampled': { exporters: { tracing: { otlp } } },
  };

  // The difference of two runs leaves out starting, planning and stopping.
  async function costOf(telemetry, request) {
    const [few, many] = [await instructions(t, supergraph, telemetry, request, FEW), await instructions(t, supergraph, telemetry, request, MANY)];
    return (many - few) / (MANY - FEW);
  }

  const costs = {};
  for (const [name, telemetry] of Object.entries(settings)) {
    costs[name] = await costOf(telemetry, REQUEST);
    const added = (100 * (costs[name] / costs.nothing - 1)).toFixed(1);
    console.log(`${name.padEnd(22)} ${costs[name].toFixed(0).padStart(6)} instructions a request  +${added}%`);
  }
  const usage = (await costOf({ ...settings.metrics, usage: { enabled: true } }, NAMED_REQUEST)) - (await costOf(settings.metrics, NAMED_REQUEST));
  console.log(`${'usage, beside metrics'.padEnd(22)} ${usage.toFixed(0).padStart(6)} more                    +${(100 * usage / costs.nothing).toFixed(1)}%`);
  assert.ok(usage / costs.nothing < MAX_USAGE_SHARE, 'usage costs too much');
  assert.ok(costs.metrics / costs.nothing - 1 < MAX_METRICS_SHARE, 'metrics cost too much');
});
