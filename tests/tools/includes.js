// includes.js FILE...: checks which folder includes from which, and that no modules depend on each other in a circle.
import { readFileSync } from 'node:fs';

// What each folder may include besides itself.
const USES = {
  base: [],
  schema: ['base/'],
  planner: ['base/', 'schema/'],
  executor: ['base/', 'schema/', 'planner/program.h'],
  net: ['base/'],
  router: ['base/', 'schema/', 'planner/', 'executor/', 'net/'],
};
const WITHOUT_IO = ['schema', 'planner', 'executor'];
const IO_HEADER = /^(curl\/|nghttp2\/|openssl\/ssl|netinet\/|sys\/(socket|epoll)\.h|netdb\.h)/;

const files = process.argv.slice(2);
const problems = [];
// A module is a .c file and the header of the same name.
const moduleOf = (path) => path.replace(/\.[ch]$/, '');
const dependencies = new Map(files.map((file) => [moduleOf(file), new Set()]));

function problemWith(folder, header, quoted) {
  if (!quoted) return WITHOUT_IO.includes(folder) && IO_HEADER.test(header) ? `${folder}/ does no I/O` : null;
  if (!files.includes(header)) return 'name a header by its path from the top of the repository';
  const allowed = USES[folder] && [`${folder}/`, ...USES[folder]];
  return allowed?.every((prefix) => !header.startsWith(prefix)) ? `${folder}/ may use only ${allowed.join(', ')}` : null;
}

for (const file of files) {
  readFileSync(file, 'utf8').split('\n').forEach((line, index) => {
    const [, opener, header] = line.match(/^\s*#\s*include\s*(["<])([^">]+)/) ?? [];
    if (!header) return;
    const problem = problemWith(file.split('/')[0], header, opener === '"');
    if (problem) problems.push(`${file}:${index + 1}: includes ${header}: ${problem}`);
    if (files.includes(header) && moduleOf(header) !== moduleOf(file)) dependencies.get(moduleOf(file)).add(moduleOf(header));
  });
}

const finished = new Set();
function findCircles(name, trail) {
  if (trail.includes(name)) {
    problems.push(`circle of includes: ${[...trail.slice(trail.indexOf(name)), name].join(' -> ')}`);
  } else if (!finished.has(name)) {
    for (const dependency of dependencies.get(name)) findCircles(dependency, [...trail, name]);
    finished.add(name);
  }
}
for (const name of dependencies.keys()) findCircles(name, []);

for (const problem of problems) console.error(problem);
process.exitCode = problems.length ? 1 : 0;
