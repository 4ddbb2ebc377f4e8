// `make install`, `make deb`, the image's file system and the man page. The binary under test stands in for the
// build, which is otherwise the same as in a checkout.
import assert from 'node:assert/strict';
import { copyFileSync, cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import { dirname } from 'node:path';
import test from 'node:test';
import { compose, defer, ROOT, runRouter, startEventSubgraph, startRouter, startSubgraph, tempFile, tempPath } from '../lib/index.js';
import { BINARY } from '../lib/router.js';
import { attempt, dockerInstruction, needing, readProjectFile, run, VERSION } from './tools.js';
import { subscribe } from '../subscriptions/client.js';
import { createAuthority, createCertificate } from '../subgraph/certificates.js';

const USER = dockerInstruction('Dockerfile', 'USER').split(':')[0];
const AS_USER = process.getuid() === 0 ? [`--setuid=${USER}`, `--setgid=${USER}`] : [`--map-user=${USER}`, `--map-group=${USER}`];
const CONFINEMENT = needing(['unshare', '--root=/', ...AS_USER, 'true'], 'needs root or user namespaces');
const IMAGE_ENVIRONMENT = Object.fromEntries([dockerInstruction('Dockerfile', 'ENV').split('=')]);
const OFFLINE = ['unshare', '--map-root-user', '--net'];
const MAKE = ['make', '--old-file=build/release/router', '--old-file=build/setup/deb'];

/** A copy of just the files that Docker's build gets, so without .git. */
function exportSources() {
  const cwd = tempPath('export');
  for (const [, path] of readProjectFile('configs/docker/Dockerfile.dockerignore').matchAll(/^!(.*)/gm)) {
    cpSync(`${ROOT}/${path}`, `${cwd}/${path}`, { recursive: true, filter: (file) => !file.endsWith('/node_modules') });
  }
  assert.match(run(['make', '--dry-run', 'install', 'deb'], { cwd }), /page\/build\.js[^]*-DEXPLORER_BUNDLE/);
  assert.doesNotMatch(run(['make', '--dry-run', 'install'], { cwd }), /\bnpm\b|\bnode\b|EXPLORER_BUNDLE/);
  mkdirSync(`${cwd}/build/release`, { recursive: true });
  copyFileSync(BINARY, `${cwd}/build/release/router`);
  return cwd;
}

const filesUnder = (root) => run(['find', root, '-type', 'f', '-printf', '%m %P\n']).split('\n').filter(Boolean).sort();

/** Completes `root` as the Dockerfile does, and serves a query from inside it as a user who can write nothing. */
async function assertServesConfined(t, root) {
  run([`${ROOT}/configs/docker/add-runtime.sh`, root, 'usr/bin/router']);
  assert.match(readFileSync(`${root}/var/lib/dpkg/status.d/libc6`, 'utf8'), /^Version: /m);
  assert.equal(run(['stat', '--printf=%a', `${root}/tmp`]), '1777');

  const authority = createAuthority('of the system');
  const identity = createCertificate(authority);
  const words = await startSubgraph(t, { sdl: 'type Query { word: String }', resolvers: { Query: { word: () => 'café' } } });
  const ticks = await startEventSubgraph(t, {
    sdl: 'type Query { count: Int } type Subscription { tick: Int }',
    scheme: 'https',
    createServer: (handler) => https.createServer(identity, handler),
    onSubscribe: (source) => source.push(1),
  });
  mkdirSync(`${root}/etc/router`);
  writeFileSync(`${root}/etc/hosts`, '127.0.0.1 words.test localhost\n');
  writeFileSync(`${root}/etc/ssl/certs/ca-certificates.crt`, authority.cert);
  writeFileSync(`${root}/etc/router/supergraph.graphql`, compose({ words: { sdl: words.sdl, url: words.url.replace('127.0.0.1', 'words.test') }, ticks }));
  writeFileSync(`${root}/etc/router/router.yaml`, '\ufefflimits: {router: {max_aliases: 1}}\n', 'utf16le');
  run(['chmod', '-R', 'a=rX', root]);
  defer(t, () => run(['chmod', '-R', 'u+w', root]));

  const router = await startRouter(t, {
    wrapper: ['unshare', `--root=${root}`, ...AS_USER],
    binary: dockerInstruction('Dockerfile', 'ENTRYPOINT')[0],
    args: dockerInstruction('Dockerfile', 'CMD'),
    env: { SSL_CERT_FILE: undefined, SSL_CERT_DIR: undefined, APOLLO_ROUTER_SUPERGRAPH_PATH: '/other.graphql', ...IMAGE_ENVIRONMENT },
  });
  assert.deepEqual(await router.data('{ word }'), { word: 'café' });
  assert.equal((await router.query('{ a: word b: word }')).errors[0].extensions.code, 'MAX_ALIASES_LIMIT');
  assert.deepEqual(await (await subscribe(t, router, 'subscription { tick }')).next(), { data: { tick: 1 } });
  assert.match(readFileSync(`/proc/${router.child.pid}/status`, 'utf8'), /^Uid:\t[1-9][^]*^CapEff:\t0+$/m);
  assert.doesNotMatch(router.log, /"(WARN|ERROR)"/);
}

test('shipping from an export', async (t) => {
  const cwd = exportSources();
  const make = (...args) => run(['sh', '-c', 'umask 077; exec "$@"', 'sh', ...MAKE, ...args], { cwd });
  const installed = tempPath('installed');
  const unpacked = tempPath('unpacked');

  await t.test('install honours DESTDIR and PREFIX, and uninstall takes only its own files', () => {
    const stage = tempPath("Zoë's stage");
    mkdirSync(`${stage}/usr/local/bin`, { recursive: true });
    writeFileSync(`${stage}/usr/local/bin/other`, '', { mode: 0o600 });
    make('install', `DESTDIR=${stage}`);
    const files = filesUnder(`${stage}/usr/local`);
    assert.deepEqual(files.filter((file) => !file.endsWith('.md')), [
      '600 bin/other', '644 share/doc/router/LICENSE', '644 share/doc/router/explorer.png', '644 share/doc/router/performance.svg',
      '644 share/man/man1/router.1', '755 bin/router',
    ]);
    assert(files.includes('644 share/doc/router/deployment.md'));
    make('uninstall', `DESTDIR=${stage}`);
    assert.deepEqual(filesUnder(stage), ['600 usr/local/bin/other']);
    make('install', `DESTDIR=${installed}`, 'PREFIX=/usr');
  });

  await t.test('PREFIX may start with a tilde, but may not be relative', () => {
    const home = tempPath('home');
    run([...MAKE, 'install', 'PREFIX=~/.local/'], { cwd, env: { HOME: home } });
    assert(filesUnder(home).includes('755 .local/bin/router'));
    assert.match(attempt([...MAKE, 'install', 'PREFIX=here'], { cwd }).stderr, /PREFIX must be an absolute path, not "here"/);
  });

  await t.test('the package has the version, the dependencies and the checksums of its files', () => {
    make('deb');
    const deb = `${cwd}/build/${readdirSync(`${cwd}/build`).find((name) => name.startsWith(`router_${VERSION}_`))}`;
    assert.equal(run(['dpkg-deb', '--field', deb, 'Version']), `${VERSION}\n`);
    const depends = run(['dpkg-deb', '--field', deb, 'Depends']);
    const libraries = [...run(['readelf', '--dynamic', BINARY]).matchAll(/\[(lib[a-z]+)/g)].map(([, name]) => name);
    assert(libraries.includes('libcurl'));
    const packages = { libm: 'libc', libcrypto: 'libssl', libz: 'zlib', libbrotlidec: 'libbrotli' };
    for (const library of libraries) assert.match(depends, new RegExp(`\\b${packages[library] ?? library}[\\d-]`));
    assert.doesNotMatch(run(['dpkg-deb', '--contents', deb]), /^(?!(.rwxr-xr-x|-rw-r--r--) root\/root )./m);

    run(['dpkg-deb', '--raw-extract', deb, unpacked]);
    assert.match(run(['md5sum', '--check', 'DEBIAN/md5sums'], { cwd: unpacked }), /copyright: OK[^]*router\.1\.gz: OK[^]*kits\/perl\/Makefile\.PL: OK[^]*document_cache\.rb: OK/);
  });

  rmSync(cwd, { recursive: true });
  await t.test('the installed binary runs on its own', CONFINEMENT, (t) => assertServesConfined(t, installed));
  await t.test('the packaged binary runs on its own', CONFINEMENT, (t) => assertServesConfined(t, unpacked));
});

test("the image takes the config beside any supergraph, unless it is given one, and stops at one that it cannot read", async () => {
  const folder = tempPath('mount');
  mkdirSync(folder);
  writeFileSync(`${folder}/super.graphql`, compose({ a: { sdl: 'type Query { a: Int }' } }));
  writeFileSync(`${folder}/empty.yaml`, '');
  const check = (args = [], env = IMAGE_ENVIRONMENT) => runRouter(['check', '-s', `${folder}/super.graphql`, ...args], { env });
  assert.equal((await check()).status, 0);
  writeFileSync(`${folder}/router.yml`, 'limits: {router: {max_aliases: many}}');
  assert.match((await check()).stderr, /router\.yml:1:\d+: .*max_aliases/);
  symlinkSync('nowhere', `${folder}/router.yaml`);
  assert.match((await check()).stderr, /router\.yaml:.*No such file/);
  assert.deepEqual([(await check(['-c', `${folder}/empty.yaml`])).status, (await check([], {})).status], [0, 0]);
});

test('the image can be reached from outside, unless its config says otherwise', needing([...OFFLINE, 'true'], 'needs user namespaces'), async (t) => {
  for (const [config, address] of [['{}', '0.0.0.0:4000'], ['supergraph: {listen: "0.0.0.0:5000"}', '0.0.0.0:5000']]) {
    const file = tempFile('super.graphql', compose({ a: { sdl: 'type Query { a: Int }' } }));
    writeFileSync(`${dirname(file)}/router.yaml`, config);
    const router = await startRouter(t, { wrapper: OFFLINE, args: ['-s', file], listen: null, env: IMAGE_ENVIRONMENT });
    assert.equal(`${router.address.host}:${router.address.port}`, address);
  }
});

test('the man page renders cleanly, and has the commands, flags and variables of --help', async () => {
  const { stdout: page, stderr } = attempt(['groff', '-man', '-ww', '-Tascii', '-P-cbou', '-rLL=200n', '-rHY=0', `${ROOT}/docs/router.1`]);
  assert.equal(stderr, '');
  const { stdout: help } = await runRouter(['--help']);
  const names = (text, pattern) => [...new Set(text.match(pattern))].sort();
  for (const pattern of [/(?<= )(--[a-z-]+|-[a-zA-Z]\b)/g, /\b[A-Z_]{12,}(?=\])/g, /(?<=^ +router )(config \w+|\w+)(?= --| FILE|$)/gm]) {
    assert(names(help, pattern).length > 3, `${pattern} finds too little`);
    const missing = names(help, pattern).filter((name) => !names(page, pattern).includes(name));
    assert.deepEqual(missing, [], `docs/router.1 lacks ${missing}`);
  }
});

test('a tree that has moved keeps its profile to itself', needing(['cc', '-Werror', '-fprofile-partial-training', '-E', '-xc', '/dev/null'], 'needs gcc'), () => {
  const before = exportSources();
  const after = `${before}-moved`;
  const stem = 'build/release/obj/planner/variants.train';
  const make = (cwd) => run(['make', '--old-file=build/setup/build', 'PGO=1', 'CFLAGS=-O0', `${stem}.o`], { cwd });
  make(before);
  renameSync(before, after);
  make(after);
  assert(readFileSync(`${after}/${stem}.o`).includes(`-moved/${stem}.gcda`));
});
