// GraphiQL, and below it the plan and the run of the current tab's last operation.
import 'graphiql/style.css';
import './editor.css';
import './panel.css';
import { DOC_EXPLORER_PLUGIN, DocExplorerContextProvider } from '@graphiql/plugin-doc-explorer';
import { HISTORY_PLUGIN, HistoryContextProvider } from '@graphiql/plugin-history';
import { GraphiQLProvider, useSchemaStore } from '@graphiql/react';
import { GraphiQL, GraphiQLInterface } from 'graphiql';
import { useCallback, useEffect, useMemo, useRef, useState } from 'react';
import { createRoot } from 'react-dom/client';
import { makeExamples } from './examples.js';
import { assignColours } from './format.js';
import { Panel } from './panel.jsx';
import { askSchema, askStatus } from './requests.js';
import { Session } from './session.jsx';
import { persistsHeaders, storage } from './storage.js';
import { ExampleMenu, HINT, useFirstExample, Welcome } from './welcome.jsx';

// GraphiQL's dialogs add a style element, which takes its nonce from here.
globalThis.__webpack_nonce__ = document.currentScript.nonce;

const [POLL_MS, TYPING_PAUSE_MS] = [2000, 1000];
const PLUGINS = [DOC_EXPLORER_PLUGIN, HISTORY_PLUGIN];
// GraphiQL resets the setting to this as it starts, and would hide it for `false`.
const PERSISTED = persistsHeaders() || undefined;

let ownersOfFields; // as they came with the latest schema

async function fetchSchema(params, { headers }) {
  const { extensions: { subgraphs } = {}, ...result } = await askSchema(params, headers);
  if (subgraphs) assignColours(subgraphs.names);
  ownersOfFields = subgraphs?.fields;
  return result;
}

/** What the router last said of itself, with a `problem` while it says nothing. */
function useStatus() {
  const [status, setStatus] = useState();
  useEffect(() => {
    let timer;
    const pollAfter = (ms) => {
      clearTimeout(timer);
      timer = setTimeout(() => document.hidden || poll(), ms);
    };
    async function poll() {
      const news = await askStatus();
      setStatus((old) => {
        const next = { ...old, problem: undefined, ...news };
        return JSON.stringify(next) === JSON.stringify(old) ? old : next;
      });
      pollAfter(POLL_MS);
    }
    poll();
    // Whoever has just edited a schema comes back from another window.
    for (const event of ['focus', 'visibilitychange']) addEventListener(event, () => pollAfter(0));
    // A browser may abort a request as it leaves the page, which would look like a router that has stopped.
    addEventListener('beforeunload', () => pollAfter(POLL_MS));
  }, []);
  return status;
}

/** Reads the schema again when the supergraph changes. Gives the time at which that last happened. */
function useCurrentSchema({ supergraph, plans, problem }) {
  const { introspect, fetchError } = useSchemaStore();
  const [changedAt, setChangedAt] = useState();
  const known = useRef({ supergraph, plans, problem });
  useEffect(() => {
    const old = known.current;
    known.current = { supergraph, plans, problem };
    if (old.supergraph && supergraph !== old.supergraph) setChangedAt(new Date());
    if (supergraph !== old.supergraph || plans !== old.plans || (old.problem && !problem && fetchError)) introspect();
  }, [supergraph, plans, problem, fetchError, introspect]);
  return changedAt;
}

function Workspace({ status }) {
  const { schema, fetchError, introspect } = useSchemaStore();
  const changedAt = useCurrentSchema(status);
  const examples = useMemo(() => (schema ? makeExamples(schema, ownersOfFields) : []), [schema]);
  useFirstExample(examples, status.introspection === false);

  // The router may want a token even for its schema.
  const retry = useRef();
  const onEditHeaders = useCallback(() => {
    clearTimeout(retry.current);
    if (fetchError) retry.current = setTimeout(introspect, TYPING_PAUSE_MS);
  }, [fetchError, introspect]);

  const problem = status.problem ?? (fetchError && 'The schema could not be read');
  return (
    <Session showsPlans={status.plans}>
      {(run) => (
        <GraphiQLInterface showPersistHeadersSettings onEditHeaders={onEditHeaders}>
          <GraphiQL.Logo>
            <span role="status" className={problem ? 'problem' : undefined}>
              {problem || (changedAt && `The supergraph changed at ${changedAt.toLocaleTimeString()}`)}
            </span>
            <ExampleMenu examples={examples} />
          </GraphiQL.Logo>
          {!run && <GraphiQL.Footer><Welcome examples={examples} /></GraphiQL.Footer>}
          <Panel run={run} status={status} />
        </GraphiQLInterface>
      )}
    </Session>
  );
}

function Explorer() {
  const status = useStatus();
  return status && (
    <GraphiQLProvider
      fetcher={fetchSchema}
      schema={status.introspection ? undefined : null}
      storage={storage}
      shouldPersistHeaders={PERSISTED}
      defaultQuery={HINT}
      plugins={PLUGINS}
      referencePlugin={DOC_EXPLORER_PLUGIN}
      inputValueDeprecation
      schemaDescription
    >
      <HistoryContextProvider>
        <DocExplorerContextProvider>
          <Workspace status={status} />
        </DocExplorerContextProvider>
      </HistoryContextProvider>
    </GraphiQLProvider>
  );
}

createRoot(document.getElementById('explorer')).render(<Explorer />);
