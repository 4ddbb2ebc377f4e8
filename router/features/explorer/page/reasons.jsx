// Why a fetch was needed, in sentences.
import { Fragment } from 'react';
import { nameOf, USES } from './format.js';

const MAX_NAMES = 8;

function Names({ names }) {
  const distinct = [...new Set(names)];
  return (
    <>
      {distinct.slice(0, MAX_NAMES).map((name, index) => <Fragment key={name}>{index > 0 && ', '}<code>{name}</code></Fragment>)}
      {distinct.length > MAX_NAMES && ` and ${distinct.length - MAX_NAMES} more`}
    </>
  );
}

const listFetches = (ids) => `${ids.length > 1 ? 'fetches' : 'fetch'} ${new Intl.ListFormat('en-GB').format(ids.map(String))}`;

/** Reasons that differ only in their path become one, with `paths`. */
function groupByFields(reasons) {
  const groups = new Map();
  for (const { path, ...reason } of reasons) {
    const identity = JSON.stringify(reason);
    if (!groups.has(identity)) groups.set(identity, { ...reason, paths: [] });
    if (path) groups.get(identity).paths.push(path);
  }
  return [...groups.values()];
}

function Helper({ name, fetch, fetches }) {
  const takers = (use) => fetches.filter(({ inputs }) => inputs.some((input) => input.from === fetch.id && input.use === use && nameOf(input) === name));
  const use = Object.keys(USES).find((each) => takers(each).length > 0);
  return <> <code>{name}</code> is only for {use ? <>the <em>{USES[use]}</em> of {listFetches(takers(use).map(({ id }) => id))}</> : 'a later fetch'}.</>;
}

function Reason({ reason: { type, paths, key, fields }, fetch, fetches }) {
  return (
    <p>
      For <Names names={fields.length > 0 ? fields.map(({ name }) => `${type}.${name}`) : [type]} />
      {paths.length > 0 && <> at <Names names={paths} /></>}
      {key && <>, found by the <em>key</em> <code>{key}</code></>}.
      {fields.map(({ name, requires, only_for_fetches }, index) => (
        <Fragment key={index}>
          {requires && <> <code>{name}</code> <em>@requires</em> <code>{requires}</code>.</>}
          {only_for_fetches && <Helper name={name} fetch={fetch} fetches={fetches} />}
        </Fragment>
      ))}
    </p>
  );
}

export function Reasons({ fetch, fetches }) {
  const contexts = fetch.inputs.filter(({ use }) => use === 'context').map(({ field }) => field);
  return (
    <div className="reasons">
      {fetch.rescues && <p>A fallback, sent only for objects that lack the key or a required field of fetch {fetch.rescues}.</p>}
      {groupByFields(fetch.reasons).map((reason, index) => <Reason key={index} reason={reason} fetch={fetch} fetches={fetches} />)}
      {contexts.length > 0 && <p>It takes <Names names={contexts} /> by <em>@fromContext</em>.</p>}
    </div>
  );
}

export function Waits({ fetch: { operation, after } }) {
  if (operation.startsWith('mutation')) return after.length > 0 && <p className="note">Mutations run in order, so it waits for {listFetches(after)}.</p>;
  return after.length > 1 && <p className="note">It waits for {listFetches(after)}.</p>;
}
