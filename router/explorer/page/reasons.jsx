// Why a fetch was needed, in sentences.
import { Fragment } from 'react';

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

const listFetches = (ids) => `${ids.length > 1 ? 'fetches' : 'fetch'} ${ids.join(' and ')}`;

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

function Helper({ field, fetch, fetches }) {
  const takes = (use) => ({ inputs }) => inputs.some((input) => input.from === fetch.id && input.field === field && input.use === use);
  const [keyed, requiring] = ['key', 'requires'].map((use) => fetches.filter(takes(use)).map(({ id }) => id));
  const name = <code>{field.split('.').at(-1)}</code>;
  if (requiring.length > 0) return <> {name} is only for the <em>@requires</em> of {listFetches(requiring)}.</>;
  return <> {name} is only for {keyed.length > 0 ? <>the <em>key</em> of {listFetches(keyed)}</> : 'a later fetch'}.</>;
}

function Reason({ reason: { type, paths, key, fields }, fetch, fetches }) {
  return (
    <p>
      For <Names names={fields.length > 0 ? fields.map(({ name }) => `${type}.${name}`) : [type]} />
      {paths.length > 0 && <> at <Names names={paths} /></>}
      {key && <>, by the <em>key</em> <code>{key}</code></>}.
      {fields.map(({ name, requires, only_for_fetches }, index) => (
        <Fragment key={index}>
          {requires && <> <code>{name}</code> <em>@requires</em> <code>{requires}</code>.</>}
          {only_for_fetches && <Helper field={`${type}.${name}`} fetch={fetch} fetches={fetches} />}
        </Fragment>
      ))}
    </p>
  );
}

export function Reasons({ fetch, fetches }) {
  const contexts = fetch.inputs.filter(({ use }) => use === 'context').map(({ field }) => field);
  return (
    <div className="reasons">
      {fetch.rescues && <p>Only for objects that fetch {fetch.rescues} leaves out, because a field that it requires has failed.</p>}
      {groupByFields(fetch.reasons).map((reason, index) => <Reason key={index} reason={reason} fetch={fetch} fetches={fetches} />)}
      {contexts.length > 0 && <p>It takes <Names names={contexts} /> by <em>@fromContext</em>.</p>}
    </div>
  );
}
