// includes.js FILE...: checks which folder includes from which, that nothing but the list of features names one,
// and that no modules or folders depend on each other in a circle.
import { readFileSync } from 'node:fs';

// What each folder may include besides itself.
const USES = {
  base: [],
  schema: ['base/'],
  planner: ['base/', 'schema/'],
  composer: ['base/', 'schema/'],
  executor: ['base/', 'schema/', 'planner/program.h'],
  net: ['base/'],
  router: ['base/', 'schema/', 'planner/', 'composer/', 'executor/', 'net/'],
};
// A feature is reached through its `struct feature`. Only subcommands may know more of one.
const FEATURES = 'router/features/';
const MAY_NAME_FEATURES = ['router/cli/', 'tests/'];
const WITHOUT_IO = ['schema', 'planner', 'composer', 'executor'];
const IO_HEADER = /^(curl\/|nghttp2\/|openssl\/ssl|netinet\/|sys\/(socket|epoll)\.h|netdb\.h)/;

const files = process.argv.slice(2);
const problems = [];
// A module is a .c file and the header of the same name.
const moduleOf = (path) => path.replace(/\.[ch]$/, '');
const featureOf = (path) => path.startsWith(FEATURES) && path.split('/')[2];
const mayName = (file, feature) => feature === featureOf(file) || MAY_NAME_FEATURES.some((prefix) => file.startsWith(prefix));

// An include joins two entries, each a module or a whole folder, of the deepest folder that holds both files.
const dependencies = new Map();
function noteDependency(file, header) {
  const [from, to] = [file, header].map((path) => moduleOf(path).split(/(?<=\/)/));
  const depth = from.findIndex((part, index) => part !== to[index]);
  if (depth < 0) return;
  const [user, used] = [from, to].map((parts) => parts.slice(0, depth + 1).join(''));
  dependencies.set(user, (dependencies.get(user) ?? new Map()).set(used, `${file} includes ${header}`));
}

function problemWith(file, header, quoted) {
  const folder = file.split('/')[0];
  if (!quoted) return WITHOUT_IO.includes(folder) && IO_HEADER.test(header) ? `${folder}/ does no I/O` : null;
  if (!files.includes(header)) return 'name a header by its path from the top of the repository';
  if (featureOf(header) && !mayName(file, featureOf(header))) {
    return `only its own folder may use the feature ${featureOf(header)}`;
  }
  const allowed = USES[folder] && [`${folder}/`, ...USES[folder]];
  return allowed?.every((prefix) => !header.startsWith(prefix)) ? `${folder}/ may use only ${allowed.join(', ')}` : null;
}

// The ways round an include: to declare a feature's symbol by hand, or to keep its settings in the core's structs.
const SYMBOL = new RegExp(`\\b(${[...new Set(files.map(featureOf).filter(Boolean))].join('|')})_(feature|table)\\b`);
function problemWithLine(file, line) {
  if (featureOf(file) && /\bIN_(CONFIG|SUBGRAPH)\b/.test(line)) return "a feature's rows must fill its own structs";
  const [symbol, feature] = line.match(SYMBOL) ?? [];
  return feature && !mayName(file, feature) ? `only the folder of ${feature} may name ${symbol}` : null;
}

for (const file of files) {
  readFileSync(file, 'utf8').split('\n').forEach((line, index) => {
    const misuse = problemWithLine(file, line);
    if (misuse) problems.push(`${file}:${index + 1}: ${misuse}`);
    const [, opener, header] = line.match(/^\s*#\s*include\s*(["<])([^">]+)/) ?? [];
    if (!header) return;
    const problem = problemWith(file, header, opener === '"');
    if (problem) problems.push(`${file}:${index + 1}: includes ${header}: ${problem}`);
    if (files.includes(header)) noteDependency(file, header);
  });
}

const finished = new Set();
function findCircles(name, trail) {
  if (trail.includes(name)) {
    const circle = [...trail.slice(trail.indexOf(name)), name];
    const causes = circle.slice(1).map((used, index) => dependencies.get(circle[index]).get(used));
    problems.push([`circle of includes: ${circle.join(' -> ')}`, ...causes].join('\n  '));
  } else if (!finished.has(name)) {
    for (const dependency of dependencies.get(name)?.keys() ?? []) findCircles(dependency, [...trail, name]);
    finished.add(name);
  }
}
for (const name of dependencies.keys()) findCircles(name, []);

for (const problem of problems) console.error(problem);
process.exitCode = problems.length ? 1 : 0;
