// Reads a router's metrics as Prometheus would.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { Client } from '../lib/client.js';
import { ROOT } from '../lib/index.js';

const SAMPLE = /^(\w+)(?:\{(.*)\})? (\S+)$/;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/g;

class Metrics {
  constructor(text) {
    this.text = text;
    this.samples = text.split('\n').filter((line) => line && !line.startsWith('#')).map((line) => {
      const [, name, labels = '', value] = SAMPLE.exec(line) ?? assert.fail(`not a sample: ${line}`);
      const pairs = [...labels.matchAll(LABEL)].map(([, key, quoted]) => [key, JSON.parse(`"${quoted}"`)]);
      const { otel_scope_name: scope, ...own } = Object.fromEntries(pairs);
      return { name, scope, labels: own, value: Number(value) };
    });
  }

  /** The samples of that name that have these labels; a label given as undefined must be absent. */
  select(name, labels = {}) {
    const wanted = Object.entries(labels);
    return this.samples.filter((sample) => sample.name === name && wanted.every(([key, value]) => sample.labels[key] === value));
  }

  /** Their sum, or undefined if there are none. */
  get(name, labels) {
    const samples = this.select(name, labels);
    return samples.length > 0 ? samples.reduce((sum, { value }) => sum + value, 0) : undefined;
  }

  /** Fails unless `promtool check metrics` has nothing to say. */
  check() {
    const env = { PATH: `${process.env.PATH}:${ROOT}/build/tools` };
    const { error, status, stdout, stderr } = spawnSync('promtool', ['check', 'metrics'], { input: this.text, env, encoding: 'utf8' });
    assert.ifError(error);
    assert.deepEqual([status, stdout + stderr], [0, '']);
  }
}

/** The part of a config, under `telemetry.exporters`, that serves metrics on a free port. */
export const PROMETHEUS = { metrics: { prometheus: { enabled: true, listen: '127.0.0.1:0' } } };

/** A client for the listener that the router says has its metrics, and their path. */
export async function metricsListener(router) {
  const [, host, port, path] = await router.waitForLog(/Prometheus endpoint exposed at http:\/\/([\d.]+):(\d+)([^"\s]+)["\s]/);
  return Object.assign(new Client(), { address: { host, port: Number(port) }, path });
}

export async function scrape(router) {
  const listener = await metricsListener(router);
  const response = await listener.get(listener.path);
  assert.equal(response.status, 200);
  assert.equal(response.headers['content-type'], 'text/plain; version=0.0.4; charset=utf-8');
  return new Metrics(response.text);
}

/** Runs `action`, and gives a function that tells how much a metric grew. */
export async function growthOf(router, action) {
  const before = await scrape(router);
  await action();
  const after = await scrape(router);
  return (name, labels) => after.get(name, labels) - (before.get(name, labels) ?? 0);
}
