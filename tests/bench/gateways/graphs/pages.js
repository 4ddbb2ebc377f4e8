// A CMS page: a list of a union of 100 block types. Half of the types are entities that a second
// subgraph completes. IDs are integers, which go out as strings: the peers do not coerce numbers.
import { createRandom, lookUpBy, times } from './data.js';

const SUBJECTS = ['Hero', 'Video', 'Quote', 'Offer', 'Event', 'Story', 'Recipe', 'Poll', 'Author', 'Chart'];
const FORMS = ['Banner', 'Card', 'Grid', 'Teaser', 'Slider', 'Table', 'Strip', 'Panel', 'Tabs', 'List'];
const COLOURS = ['AMBER', 'CORAL', 'FOREST', 'INDIGO', 'IVORY', 'OCEAN', 'PLUM', 'SLATE'];
const SHADES = ['PALE', 'LIGHT', 'PLAIN', 'DEEP', 'DARK'];
const THEMES = COLOURS.flatMap((colour) => SHADES.map((shade) => `${colour}_${shade}`));

const tinyFloat = (random) => Number(`${100 + random.integer(900)}e-${9 + random.integer(5)}`);

// A field's name ends in its kind's, so a name has one type wherever it occurs.
const KINDS = [
  { name: 'Title', type: 'String!', make: (random) => random.phrase(4) },
  { name: 'Text', type: 'String', make: (random) => (random.integer(10) === 0 ? null : random.phrase(12)) },
  { name: 'PublishedAt', type: 'DateTime!', make: (random) => random.date() },
  { name: 'SeenAt', type: 'Float!', make: (random) => (1.7e12 + random.integer(2e9)) / 1000 },
  { name: 'Weight', type: 'Float!', make: tinyFloat },
  { name: 'AssetId', type: 'ID!', make: (random) => String(1 + random.integer(1e7)) },
  { name: 'Theme', type: 'Theme!', make: (random) => random.pick(THEMES) },
  { name: 'Count', type: 'Int!', make: (random) => random.integer(5000) },
  { name: 'Visible', type: 'Boolean!', make: (random) => random.boolean() },
];

const lowerFirst = (name) => name[0].toLowerCase() + name.slice(1);

// Each type has an id, a field whose name other types use too, and three with names of its own. An
// entity has the last two in the second subgraph.
function blockTypes() {
  const random = createRandom(6);
  const names = SUBJECTS.flatMap((subject) => FORMS.map((form) => subject + form));
  return names.map((name, index) => {
    const kinds = random.shuffle(KINDS).slice(0, 4);
    const fields = kinds.map((kind, place) => ({ ...kind, name: lowerFirst((place > 0 ? name : '') + kind.name) }));
    const isEntity = index % 2 === 0;
    const split = isEntity ? 2 : fields.length;
    return { name, isEntity, fields, own: fields.slice(0, split), live: fields.slice(split) };
  });
}

const TYPES = blockTypes();
const ENTITY_TYPES = TYPES.filter(({ isEntity }) => isEntity);

// The first of the fields takes the arguments.
const calls = (fields, args = '') => fields.map(({ name }, index) => name + (index === 0 ? args : ''));
const select = (fields, args) => calls(fields, args).join(' ');

function declare({ name, isEntity }, fields, args) {
  const declarations = calls(fields, args).map((call, index) => `${call}: ${fields[index].type}`);
  return `type ${name} ${isEntity ? '@key(fields: "id")' : ''} { id: ID!, ${declarations.join(', ')} }`;
}

const LEAF_TYPES = `
  scalar DateTime
  enum Theme { ${THEMES.join(', ')} }`;

const subgraphs = {
  content: {
    sdl: `${LEAF_TYPES}
      type Query { page(tag: String): Page! }
      type Page { id: ID!, title: String!, updatedAt: DateTime!, blocks: [Block!]! }
      union Block = ${TYPES.map(({ name }) => name).join(' | ')}
      ${TYPES.map((type) => declare(type, type.own)).join('\n')}`,
  },
  live: {
    sdl: `${LEAF_TYPES}
      ${ENTITY_TYPES.map((type) => declare(type, type.live, '(tag: String)')).join('\n')}`,
  },
};

// Every field of every block type.
export const BLOCK_SELECTION = TYPES.map(
  ({ name, own, live }) => `... on ${name} { id ${select(own)} ${select(live, '(tag: $tag)')} }`,
).join('\n');

export function pageGraph(count) {
  const random = createRandom(7);
  const blocks = times(count, (index) => {
    const { name, fields } = random.pick(TYPES);
    const values = fields.map((field) => [field.name, field.make(random)]);
    return { __typename: name, id: String(100_000 + index), ...Object.fromEntries(values) };
  });
  const lookUp = lookUpBy('id', blocks);
  return {
    subgraphs,
    root: { page: { id: '1', title: random.phrase(4), updatedAt: random.date(), blocks } },
    entities: Object.fromEntries(ENTITY_TYPES.map(({ name }) => [name, lookUp])),
  };
}

/** What ../limit/blocks.c is told. It asks as the router does: types and fields in the order of their names. */
export function limitArguments() {
  const sorted = (items) => [...items].sort((a, b) => (a.name < b.name ? -1 : 1));
  const own = (type) => [{ name: 'id', type: 'ID!' }, ...type.own];
  const call = (field, type) => field.name + (field === type.live[0] ? '(tag:$tag)' : '');
  const cases = (types, fields, rest = '') => sorted(types).map((type) => `...on ${type.name}{${sorted(fields(type)).map((field) => call(field, type)).join(' ')}${rest}}`).join(' ');
  const opening = (name, variables, selection) => `{"query":"query ${name}(${variables}){${selection}}","operationName":"${name}","variables":{`;
  const kind = ({ type }) => ({ 'Int!': 'n', 'Float!': 'n', 'Boolean!': 'b' })[type] ?? 's';
  const entities = `_entities(representations:$representations){${cases(ENTITY_TYPES, ({ live }) => live, ' id __typename')}}`;
  return [
    opening('Blocks__content__1', '$tag:String', `page(tag:$tag){blocks{__typename ${cases(TYPES, own)}} id title updatedAt}`),
    `${opening('Blocks__live__2', '$representations:[_Any!]!,$tag:String', entities)}"representations":[`,
    ...TYPES.map((type) => {
      const fields = own(type);
      const asked = [...sorted(fields), ...sorted(type.live)];
      return [type.name, fields.length, ...[...fields, ...type.live].flatMap((field) => [kind(field), field.name, asked.indexOf(field)])].join(' ');
    }),
  ];
}
