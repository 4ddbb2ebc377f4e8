// The chart in configs/helm. Nothing here reaches a cluster.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import test from 'node:test';
import { defer, ROOT, tempFile } from '../lib/index.js';
import { assertCoherent, assertServes, readManifests, startPod } from './pod.js';
import { attempt, needing, readProjectFile, run, VERSION } from './tools.js';

const HELM = [`${ROOT}/build/tools/helm/bin/helm`].find(existsSync) ?? 'helm';
const WITH_HELM = needing([HELM, 'version'], 'needs helm on the PATH, or micromamba to install it');
const SUPERGRAPH = readProjectFile('configs/demo/supergraph.graphql');
const TYPENAME = ['{ __typename }', { __typename: 'Query' }];
const OFFLINE = { env: { KUBECONFIG: '/dev/null' } };

const helm = (command, values) => [HELM, ...command, `${ROOT}/configs/helm/router`, '--values', tempFile('values.json', JSON.stringify(values))];
const render = (values, ...args) => readManifests(run(helm(['template', 'shop', ...args], values), OFFLINE));
const configured = (configuration) => ({ supergraphFile: SUPERGRAPH, router: { configuration } });

const EVERYTHING = {
  supergraphConfigMap: 'graph',
  router: {
    configuration: {
      supergraph: { listen: '0.0.0.0:5000', introspection: '${env.INTROSPECTION}' },
      health_check: { listen: '0.0.0.0:5001', path: '/up' },
      limits: { router: { http_max_request_bytes: 20_000_000 } },
      telemetry: { exporters: { metrics: { prometheus: { listen: '0.0.0.0:5002', path: '/numbers' } } } },
    },
  },
  autoscaling: { enabled: true },
  podMonitor: { enabled: true, labels: { release: 'monitoring' } },
  podLabels: { team: 'graph' },
  nodeSelector: { pool: 'edge' },
  extraEnvVars: [{ name: 'INTROSPECTION', value: 'true' }],
  extraVolumes: [{ name: 'tls', secret: { secretName: 'tls' } }],
  extraVolumeMounts: [{ name: 'tls', mountPath: '/etc/tls' }],
};

test('the chart passes helm lint', WITH_HELM, () => {
  assert.match(run(helm(['lint', '--strict'], EVERYTHING), OFFLINE), /1 chart\(s\) linted, 0 chart\(s\) failed/);
});

test('the default values run, and carry a supergraph byte for byte', WITH_HELM, async (t) => {
  const saved = `\ufeff  # "café" 🫖 {{ .Values }} \\ \t\n${SUPERGRAPH}`.replaceAll('\n', '\r\n');
  const manifests = render({}, '--set-file', `supergraphFile=${tempFile('super.graphql', saved)}`);
  assertCoherent(manifests);
  assert.equal(manifests.ConfigMap.data['supergraph.graphql'], saved);
  assert.equal(manifests.Deployment.spec.template.spec.containers[0].image, `router:${VERSION}`);
  await assertServes(await startPod(t, manifests), manifests, ...TYPENAME);
});

test('ports and probes follow the config, and the other values take effect', WITH_HELM, async (t) => {
  const manifests = render(EVERYTHING);
  assertCoherent(manifests);
  const { metadata, spec } = manifests.Deployment.spec.template;
  assert.deepEqual(
    [metadata.labels.team, spec.nodeSelector, spec.volumes[1], spec.containers[0].volumeMounts[1], manifests.PodMonitor.metadata.labels.release],
    ['graph', EVERYTHING.nodeSelector, ...EVERYTHING.extraVolumes, ...EVERYTHING.extraVolumeMounts, 'monitoring'],
  );
  const router = await startPod(t, manifests, { graph: { 'supergraph.graphql': SUPERGRAPH } });
  await assertServes(router, manifests, '{ __type(name: "Product") { kind } }', { __type: { kind: 'OBJECT' } });
});

test('a mount at /tmp replaces the volume for uploads', WITH_HELM, () => {
  const own = { extraVolumes: [{ name: 'own', emptyDir: {} }], extraVolumeMounts: [{ name: 'own', mountPath: '/tmp' }] };
  assertCoherent(render({ supergraphConfigMap: 'graph', ...own }));
});

test('the supergraph may come from a URL, whose credentials are in a Secret alone', WITH_HELM, async (t) => {
  const asked = [];
  const registry = createServer(({ url, headers }, response) => {
    asked.push([url, headers.authorization]);
    response.setHeader('connection', 'close').end(SUPERGRAPH);
  });
  await once(registry.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => registry.unref());
  const supergraphUrl = `http://ci:sesame@127.0.0.1:${registry.address().port}/super.graphql?a=1&token=sesame`;
  const manifests = render({ supergraphUrl, extraEnvVars: EVERYTHING.extraEnvVars });
  assert.doesNotMatch(JSON.stringify(manifests), /sesame/);
  const router = await startPod(t, manifests);
  await assertServes(router, manifests, ...TYPENAME);
  assert.deepEqual(asked[0], ['/super.graphql?a=1&token=sesame', `Basic ${btoa('ci:sesame')}`]);
  assert.doesNotMatch(router.log, /sesame/);
  assert.notDeepEqual(...['a', 'b'].map((path) => render({ supergraphUrl: `https://cdn/${path}` }).Deployment.spec.template));

  const own = render({ supergraphUrlSecret: 'cdn' });
  assert.deepEqual([own.Secret, own.Deployment.spec.template.spec.containers[0].env[0].valueFrom], [undefined, { secretKeyRef: { name: 'cdn', key: 'supergraph-url' } }]);
});

test('listeners that share a port declare it once', WITH_HELM, async (t) => {
  for (const [health, metrics, expected] of [[8088, 8088, [8088, 4000]], [4000, 9090, [4000, 9090]], [4000, 4000, [4000]]]) {
    const prometheus = { listen: `0.0.0.0:${metrics}` };
    const values = configured({ health_check: { listen: `0.0.0.0:${health}` }, telemetry: { exporters: { metrics: { prometheus } } } });
    const manifests = render({ ...values, podMonitor: { enabled: true } });
    assert.deepEqual(manifests.Deployment.spec.template.spec.containers[0].ports.map(({ containerPort }) => containerPort), expected);
    await assertServes(await startPod(t, manifests), manifests, ...TYPENAME);
  }
});

test('a new config rolls the pods, and a new supergraph only without --hot-reload', WITH_HELM, () => {
  const pod = (values) => render(values).Deployment.spec.template;
  const first = pod({ supergraphFile: SUPERGRAPH });
  assert.notDeepEqual(pod(configured({ supergraph: { path: '/graphql' } })), first);
  assert.deepEqual(pod({ supergraphFile: 'new' }), first);
  assert.notDeepEqual(...[SUPERGRAPH, 'new'].map((supergraphFile) => pod({ supergraphFile, router: { args: [] } })));
});

const MISTAKES = [
  ['no supergraph', {}, /Set exactly one of supergraphFile/],
  ['two supergraphs', { supergraphFile: SUPERGRAPH, supergraphConfigMap: 'graph' }, /Set exactly one of supergraphFile/],
  ['a misspelt value', { supergraphFile: SUPERGRAPH, replicas: 3 }, /replicas/],
  ['a loopback listener', configured({ supergraph: { listen: '127.0.0.1:4000' } }), /supergraph\.listen must be 0\.0\.0\.0:PORT/],
  ['no health check', configured({ health_check: { enabled: false } }), /the probes need it/],
  ['a monitor without metrics', { ...configured({ telemetry: null }), podMonitor: { enabled: true } }, /podMonitor needs/],
];

for (const [name, values, message] of MISTAKES) {
  test(`the chart refuses ${name}`, WITH_HELM, () => {
    const { status, stderr } = attempt(helm(['template', 'shop'], values), OFFLINE);
    assert.match(stderr, message);
    assert.equal(status, 1);
  });
}
