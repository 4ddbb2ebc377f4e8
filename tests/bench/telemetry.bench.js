// What telemetry adds to the instructions of a small request, one entity hop, as callgrind counts them.
// Fails if metrics add 5% or more.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { outsideTest } from '../e2e/lib/cleanup.js';
import { SHOP, compose, faults, postRequest, startRouter, startSubgraph, tempPath } from '../e2e/lib/index.js';
import { PROMETHEUS } from '../e2e/telemetry/metrics.js';

const [FEW, MANY] = [50, 550];
const MAX_METRICS_SHARE = 0.05;
const REQUEST = postRequest({ query: '{ me { name reviews { body } } }' });

async function instructions(t, supergraph, telemetry, requests) {
  const file = tempPath('callgrind.out');
  const wrapper = ['valgrind', '--tool=callgrind', '--quiet', `--callgrind-out-file=${file}`];
  // When a lease on a connection ends depends on the clock, which would blur the count.
  const config = { telemetry, traffic_shaping: { all: { connection_reuse: 'always' } } };
  const router = await startRouter(t, { supergraph, config, workers: 1, wrapper });
  const connection = await router.connect();
  for (let i = 0; i < requests; i++) assert.equal((await connection.exchange(REQUEST)).json.data.me.reviews.length, 2);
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
    'tracing, not sampled': { exporters: { tracing: { otlp, common: { sampler: 'always_off' } } } },
    'tracing, sampled': { exporters: { tracing: { otlp } } },
  };

  const costs = {};
  for (const [name, telemetry] of Object.entries(settings)) {
    // The difference of two runs leaves out starting, planning and stopping.
    const [few, many] = [await instructions(t, supergraph, telemetry, FEW), await instructions(t, supergraph, telemetry, MANY)];
    costs[name] = (many - few) / (MANY - FEW);
    const added = (100 * (costs[name] / costs.nothing - 1)).toFixed(1);
    console.log(`${name.padEnd(22)} ${costs[name].toFixed(0).padStart(6)} instructions a request  +${added}%`);
  }
  assert.ok(costs.metrics / costs.nothing - 1 < MAX_METRICS_SHARE, 'metrics cost too much');
});
