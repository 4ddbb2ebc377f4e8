// Runs the pod of a Deployment as processes, in the kubelet's order. ConfigMaps become folders, and each of the
// pod's ports becomes a free one on loopback; all else is as the manifest has it.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import yaml from 'js-yaml';
import { Client } from '../lib/client.js';
import { defer, holdPort, ROOT, startRouter, tempPath } from '../lib/index.js';
import { Child } from '../lib/process.js';
import { attempt, dockerInstruction } from './tools.js';

const ADDRESS = /(?:0\.0\.0\.0|127\.0\.0\.1)([:/])(\d{4})\b/g;

/** The objects in YAML text, by kind. */
export function readManifests(text) {
  return Object.fromEntries(yaml.loadAll(text).filter(Boolean).map((object) => [object.kind, object]));
}

/** Gives a function that moves any of the addresses in `text` to its free port. */
async function movePorts(t, text) {
  const held = new Map();
  for (const [, , port] of text.matchAll(ADDRESS)) if (!held.has(port)) held.set(port, await holdPort(t));
  await Promise.all([...held.values()].map(({ release }) => release()));
  return (value) => value.replace(ADDRESS, (_, separator, port) => `127.0.0.1${separator}${held.get(port).port}`);
}

/** The demo's subgraph of the same name, from its Dockerfile's entry point. */
async function startSubgraphContainer(t, { name, args, startupProbe }, move) {
  const command = [...dockerInstruction(`${name}.Dockerfile`, 'ENTRYPOINT'), ...args.map(move)];
  const child = new Child(command, { cwd: `${ROOT}/configs/demo/${name}` });
  defer(t, () => {
    child.killGroup();
    return child.waitForExit();
  });
  await child.waitUntil('its startup probe', () => attempt(startupProbe.exec.command.map(move)).status === 0);
}

/**
 * `configMaps` has the data of those that the user creates, by name. Gives the router, with `at(port)` for a
 * client of a container port and `probe(name)` for a probe's status.
 */
export async function startPod(t, { Deployment, ConfigMap, Secret }, configMaps = {}) {
  const { containers: [container], initContainers = [], volumes } = Deployment.spec.template.spec;
  const data = { [ConfigMap.metadata.name]: ConfigMap.data, ...configMaps };
  const move = await movePorts(t, JSON.stringify([data, initContainers]));

  const [{ name: volume, mountPath }] = container.volumeMounts;
  const folder = tempPath('volume');
  mkdirSync(folder);
  for (const { configMap } of volumes.find(({ name }) => name === volume).projected.sources) {
    for (const [key, text] of Object.entries(data[configMap.name])) writeFileSync(`${folder}/${key}`, move(text));
  }

  await Promise.all(initContainers.map((subgraph) => startSubgraphContainer(t, subgraph, move)));
  const secret = ({ name, key }) => Buffer.from({ [Secret.metadata.name]: Secret.data }[name][key], 'base64').toString();
  const router = await startRouter(t, {
    args: container.args.map((arg) => arg.replace(mountPath, folder)),
    env: Object.fromEntries((container.env ?? []).map(({ name, value, valueFrom }) => [name, value ?? secret(valueFrom.secretKeyRef)])),
    listen: null,
  });
  // Interrupts skip the rest of the shutdown delay.
  defer(t, async () => {
    await router.waitForLog(/Shutting down/);
    router.child.signal('SIGINT');
  });

  const at = (nameOrNumber) => {
    const { containerPort } = container.ports.find((declared) => Object.values(declared).includes(nameOrNumber));
    const [host, port] = move(`0.0.0.0:${containerPort}`).split(':');
    return Object.assign(new Client(), { address: { host, port: Number(port) } });
  };
  const probe = async (name) => (await at(container[name].httpGet.port).get(container[name].httpGet.path)).status;
  await router.child.waitUntil('its startup probe', async () => (await probe('startupProbe').catch(() => 0)) === 200);
  return Object.assign(router, { at, probe });
}

/** Checks that the objects refer to each other, and that the pod is confined and has time to drain. */
export function assertCoherent({ Deployment, ConfigMap, Service, HorizontalPodAutoscaler, PodDisruptionBudget }) {
  const { metadata, spec } = Deployment.spec.template;
  for (const selector of [Service.spec.selector, ...[Deployment, PodDisruptionBudget].filter(Boolean).map((o) => o.spec.selector.matchLabels)]) {
    assert.deepEqual({ ...metadata.labels, ...selector }, metadata.labels);
  }
  assert.equal(HorizontalPodAutoscaler?.spec.scaleTargetRef.name, 'replicas' in Deployment.spec ? undefined : Deployment.metadata.name);

  const { shutdown_delay: delay, connection_shutdown_timeout: timeout } = yaml.load(ConfigMap.data['router.yaml']).supergraph;
  const seconds = (duration) => Number(duration.match(/^(\d+)s$/)[1]);
  assert(seconds(delay) > 0 && seconds(delay) + seconds(timeout) < spec.terminationGracePeriodSeconds);

  const spools = spec.containers[0].volumeMounts.filter(({ mountPath, readOnly }) => mountPath === '/tmp' && !readOnly);
  assert.deepEqual(spools.map((mount) => 'emptyDir' in spec.volumes.find(({ name }) => name === mount.name)), [true]);

  assert.equal(spec.securityContext.runAsNonRoot, true);
  for (const { securityContext, resources } of [...spec.containers, ...(spec.initContainers ?? [])]) {
    assert(securityContext.readOnlyRootFilesystem && resources.limits.memory && resources.requests.cpu);
  }
}

/** Checks the probes, the Service's answer to `query`, the scraping of metrics, and that no setting is ignored. */
export async function assertServes(router, { Deployment, Service, PodMonitor }, query, expected) {
  assert.deepEqual([await router.probe('livenessProbe'), await router.probe('readinessProbe')], [200, 200]);
  assert.deepEqual(await router.at(Service.spec.ports[0].targetPort).data(query), expected);

  const { annotations } = Deployment.spec.template.metadata;
  const { port, path = '/metrics' } = PodMonitor?.spec.podMetricsEndpoints[0] ?? {
    port: Number(annotations['prometheus.io/port']),
    path: annotations['prometheus.io/path'],
  };
  assert.match((await router.at(port).get(path)).text, /^http_server_request_duration_seconds_count\{.*\} 1$/m);
  assert.doesNotMatch(router.log, /"(WARN|ERROR)"/);
}
